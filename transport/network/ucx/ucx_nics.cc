#include "transport/network/ucx/ucx_nics.h"

#include <algorithm>

#include "support/log.h"
#include "support/text.h"
#include "transport/network/ucx/nic_worker.h"
#include "transport/network/ucx/ucx_gpu_links.h"

namespace weft::network {
namespace {

constexpr std::chrono::microseconds kPollingNap{50};

class Nics final : public UcxNics {
 public:
  Nics(const NetworkOptions& options, std::vector<UcxPort>& ports, MessagePool& pool)
      : options_(options), ports_(ports), pool_(pool), workers_(ports.size()) {
    for (size_t port = 0; port < ports.size();) {
      try {
        if (ports[port].is_own) worker(port);
        ++port;
      } catch (const Failure& failure) {
        ports[port].fault = failure.what();
        deal_ports(options, ports);
        port = 0;
      }
    }
    std::vector<std::string> names;
    for (const UcxPort& port : ports) {
      if (!port.is_own) continue;
      names.push_back(port.name);
      own_ = port;
    }
    own_.name = join(names, ",");
  }

  std::unique_ptr<UcxPath> make_path(int port, uint64_t id, PathOwner& owner) override {
    return worker(port).make_path(id, owner);
  }

  bool progress() override {
    bool moved = false;
    for (NicWorker* const nic : open_) moved |= nic->progress();
    return moved;
  }

  bool arm(std::vector<pollfd>& watched) override {
    return std::ranges::all_of(open_, [&](NicWorker* nic) { return nic->arm(watched); });
  }

  std::chrono::microseconds longest_nap() const override {
    return std::ranges::all_of(open_, &NicWorker::has_events) ? std::chrono::microseconds::max()
                                                              : kPollingNap;
  }

  std::unique_ptr<GpuLinks> open_gpu_links(int rank, std::span<std::byte> region) const override {
    return network::open_gpu_links(gpu_context_of(own_, options_), rank, region);
  }

 private:
  NicWorker& worker(size_t index) {
    const UcxPort& port = ports_.at(index);
    if (!port.fault.empty()) fail(ErrorCode::unsupported, "{}: {}", port.name, port.fault);
    if (workers_[index]) return *workers_[index];
    workers_[index] = std::make_unique<NicWorker>(port, options_, pool_);
    open_.push_back(workers_[index].get());
    for (const std::string& remark : workers_[index]->remarks()) {
      // Weft's own setting, on an adapter without reliable connections.
      if (!remark.starts_with("invalid configuration: RC_TIMEOUT")) warn_once("UCX: " + remark);
    }
    return *workers_[index];
  }

  const NetworkOptions& options_;
  const std::vector<UcxPort>& ports_;
  MessagePool& pool_;
  std::vector<std::unique_ptr<NicWorker>> workers_;  // by port
  std::vector<NicWorker*> open_;
  UcxPort own_;  // all of them as one
};

}  // namespace

std::unique_ptr<UcxNics> UcxNics::open(const NetworkOptions& options, std::vector<UcxPort>& ports,
                                       MessagePool& pool) {
  auto nics = std::make_unique<Nics>(options, ports, pool);
  return std::ranges::any_of(ports, &UcxPort::is_own) ? std::move(nics) : nullptr;
}

}  // namespace weft::network
