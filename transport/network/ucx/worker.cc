#include "transport/network/ucx/worker.h"

#include "support/deadline.h"

namespace weft::network {
namespace {

constexpr Seconds kCloseLimit{0.2};

}  // namespace

Worker::Worker(ucp_context_h context) : handle_(nullptr, ucx_.ucp_worker_destroy) {
  const ucp_worker_params_t params{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  const UcxLog log;
  log.check(ucx_.ucp_worker_create(context, &params, &worker), "create a UCX worker");
  remarks_ = log.lines;
  handle_.reset(worker);
}

std::string Worker::address() const {
  ucp_worker_attr_t attributes{
      .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
      .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY};
  const UcxLog log;
  log.check(ucx_.ucp_worker_query(get(), &attributes), "get UCX's address");
  std::string address(reinterpret_cast<const char*>(attributes.address), attributes.address_length);
  ucx_.ucp_worker_release_address(get(), attributes.address);
  return address;
}

ucs_status_t Worker::connect(const std::string& address, ucp_err_handler_t on_error,
                             ucp_ep_h& endpoint) const {
  const ucp_ep_params_t params{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                             UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                             UCP_EP_PARAM_FIELD_ERR_HANDLER,
                               .address = reinterpret_cast<const ucp_address_t*>(address.data()),
                               .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                               .err_handler = on_error};
  return ucx_.ucp_ep_create(get(), &params, &endpoint);
}

void Worker::close_at_once(std::span<const ucp_ep_h> endpoints) const {
  const ucp_request_param_t at_once{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                    .flags = UCP_EP_CLOSE_FLAG_FORCE};
  std::vector<void*> requests;
  for (auto* const endpoint : endpoints) {
    void* const request = ucx_.ucp_ep_close_nbx(endpoint, &at_once);
    if (UCS_PTR_IS_PTR(request)) requests.push_back(request);
  }
  const Deadline deadline(kCloseLimit);
  for (void* request : requests) {
    while (ucx_.ucp_request_check_status(request) == UCS_INPROGRESS && !deadline.expired())
      ucx_.ucp_worker_progress(get());
    ucx_.ucp_request_free(request);
  }
}

std::shared_ptr<ucp_mem> register_memory(ucp_context_h context, std::span<std::byte> region,
                                         ucs_memory_type_t type) {
  const ucp_mem_map_params_t params{.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                  UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                  UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                    .address = region.data(),
                                    .length = region.size(),
                                    .memory_type = type};
  const Ucx& ucx = Ucx::get();
  ucp_mem_h handle = nullptr;
  const UcxLog log;
  log.check(ucx.ucp_mem_map(context, &params, &handle), "register memory for RDMA (see ulimit -l)");
  return {handle, [&ucx, context](ucp_mem_h mapped) { ucx.ucp_mem_unmap(context, mapped); }};
}

}  // namespace weft::network
