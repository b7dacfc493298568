// A UCP worker, which one thread at a time uses.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "transport/network/ucx/ucx_library.h"

namespace weft::network {

class Worker {
 public:
  explicit Worker(ucp_context_h context);

  ucp_worker_h get() const { return handle_.get(); }
  std::string address() const;
  // UCX's warnings as it opened: a misspelt UCX_* variable, say.
  const std::vector<std::string>& remarks() const { return remarks_; }

  // Does not block.
  ucs_status_t connect(const std::string& address, ucp_err_handler_t on_error, ucp_ep_h& endpoint) const;
  // Drops what is in flight, and waits for no peer.
  void close_at_once(std::span<const ucp_ep_h> endpoints) const;

  void leak() { std::ignore = handle_.release(); }

 private:
  const Ucx& ucx_ = Ucx::get();
  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> handle_;
  std::vector<std::string> remarks_;
};

// With the context's RDMA device, for as long as the result lives.
std::shared_ptr<ucp_mem> register_memory(ucp_context_h context, std::span<std::byte> region,
                                         ucs_memory_type_t type);

}  // namespace weft::network
