#include "transport/network/ucx/ucx_gpu_links.h"

#include <map>
#include <set>
#include <utility>

#include "transport/network/ucx/worker.h"

namespace weft::network {
namespace {

class UcxGpuLinks final : public GpuLinks {
 public:
  UcxGpuLinks(ucp_context_h context, int rank, std::span<std::byte> region)
      : rank_(rank),
        context_(context),
        registration_(register_memory(context_, region, UCS_MEMORY_TYPE_CUDA)),
        worker_(context_) {}

  ~UcxGpuLinks() override {
    const UcxLog unheard;
    for (void* const receive : receives_) ucx_.ucp_request_cancel(worker_.get(), receive);
    std::vector<ucp_ep_h> endpoints;
    endpoints.reserve(endpoints_.size());
    for (const auto& [peer, endpoint] : endpoints_) endpoints.push_back(endpoint);
    worker_.close_at_once(endpoints);
    for (void* const request : requests_) ucx_.ucp_request_free(request);
  }

  std::string address() const override { return worker_.address(); }
  void set_peers(std::vector<std::string> addresses) override { addresses_ = std::move(addresses); }

  Request send(int peer, const std::byte* data, size_t bytes) override {
    const ucp_request_param_t in_region = parameters();
    return adopt(ucx_.ucp_tag_send_nbx(endpoint(peer), data, bytes, rank_, &in_region));
  }

  Request receive(int peer, std::byte* data, size_t bytes) override {
    endpoint(peer);  // or UCX would answer on one of its own making, whose errors nobody handles
    const ucp_request_param_t in_region = parameters();
    void* const request =
        adopt(ucx_.ucp_tag_recv_nbx(worker_.get(), data, bytes, peer, ~ucp_tag_t{0}, &in_region));
    if (requests_.contains(request)) receives_.insert(request);
    return request;
  }

  Request flush() override {
    const ucp_request_param_t plain{};
    return adopt(ucx_.ucp_worker_flush_nbx(worker_.get(), &plain));
  }

  bool progress() override {
    const UcxLog unheard;  // of peers that died, which the ordinary links report better
    return ucx_.ucp_worker_progress(worker_.get()) != 0;
  }

  bool has_finished(Request& request) override {
    if (request == nullptr) return true;
    const ucs_status_t status =
        UCS_PTR_IS_ERR(request) ? UCS_PTR_STATUS(request) : ucx_.ucp_request_check_status(request);
    if (status != UCS_OK) {
      if (status != UCS_INPROGRESS && failure_.empty()) failure_ = ucx_.ucs_status_string(status);
      return false;
    }
    requests_.erase(request);
    receives_.erase(request);
    ucx_.ucp_request_free(std::exchange(request, nullptr));
    return true;
  }

  const std::string& failure() const override { return failure_; }

 private:
  ucp_request_param_t parameters() const {
    return {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_MEMH,
            .memory_type = UCS_MEMORY_TYPE_CUDA,
            .memh = registration_.get()};
  }

  Request adopt(void* request) {
    if (UCS_PTR_IS_PTR(request)) requests_.insert(request);
    return request;
  }

  ucp_ep_h endpoint(int peer) {
    if (const auto known = endpoints_.find(peer); known != endpoints_.end()) return known->second;
    // A peer that has finished may leave; one that has not also fails a request.
    const ucp_err_handler_t ignore{[](void*, ucp_ep_h, ucs_status_t) noexcept {}, nullptr};
    ucp_ep_h endpoint = nullptr;
    const UcxLog log;
    log.check(worker_.connect(addresses_.at(peer), ignore, endpoint), "connect to a peer's GPU");
    return endpoints_[peer] = endpoint;
  }

  const Ucx& ucx_ = Ucx::get();
  int rank_;
  ucp_context_h context_;
  std::shared_ptr<ucp_mem> registration_;
  Worker worker_;
  std::vector<std::string> addresses_;
  std::map<int, ucp_ep_h> endpoints_;
  std::set<void*> requests_;
  std::set<void*> receives_;
  std::string failure_;
};

}  // namespace

std::unique_ptr<GpuLinks> open_gpu_links(ucp_context_h context, int rank, std::span<std::byte> region) {
  return std::make_unique<UcxGpuLinks>(context, rank, region);
}

}  // namespace weft::network
