// Sends from and receives into one region of GPU memory, which the NIC reads and writes itself where there is
// GPUDirect RDMA. It carries bare data: the ordinary links say what it is, and tell of a peer's end. One
// thread at a time may use it, with the region's CUDA context current.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace weft {

class GpuLinks {
 public:
  // Null once it has finished.
  using Request = void*;

  GpuLinks() = default;
  GpuLinks(const GpuLinks&) = delete;
  GpuLinks& operator=(const GpuLinks&) = delete;
  // Cancels what is under way. The region may go afterwards.
  virtual ~GpuLinks() = default;

  virtual std::string address() const = 0;
  // By rank. A peer is connected on first use.
  virtual void set_peers(std::vector<std::string> addresses) = 0;

  // Receives match a peer's sends in order.
  virtual Request send(int peer, const std::byte* data, size_t bytes) = 0;
  virtual Request receive(int peer, std::byte* data, size_t bytes) = 0;
  // Finishes when no peer depends on further progress() here.
  virtual Request flush() = 0;

  virtual bool progress() = 0;
  // A request that has failed never finishes.
  virtual bool has_finished(Request& request) = 0;
  // UCX's first complaint, or nothing.
  virtual const std::string& failure() const = 0;
};

}  // namespace weft
