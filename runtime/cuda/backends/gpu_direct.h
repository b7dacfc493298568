// The part of the host proxy that runs a rail's phase over UCX without host memory. The transfer kernel
// passes chunks through a few slots on the GPU, so that the NIC never holds the caller's buffer and nothing
// is registered at call time.
#pragma once

#include "collectives/schedule/cursor.h"
#include "runtime/cuda/backends/backend.h"
#include "runtime/cuda/backends/gpu_direct_exchange.h"
#include "runtime/cuda/stream/stream_starter.h"

namespace weft::cuda {

class GpuDirect {
 public:
  // Throws if UCX cannot use GPU memory.
  GpuDirect(const DeviceContext& context, const JobModel& job, StreamStarter& starter, int device);
  GpuDirect(const GpuDirect&) = delete;
  GpuDirect& operator=(const GpuDirect&) = delete;
  ~GpuDirect();

  std::string address() const { return route_.gpu_links->address(); }
  // With every rank's address.
  void connect(std::vector<std::string> addresses, Seconds limit);

  void run(const Phase& phase, const Call& call, const StreamCall& on);

 private:
  void exchange(std::span<const Transfer> round, const StreamCall& on);
  void launch_batch(std::span<const Transfer> transfers, const StreamCall& on);

  StreamStarter& starter_;
  std::vector<int> ranks_;  // of the rail, by domain
  int domain_;
  Grouping grouping_;
  ScheduleCursor cursor_;
  DeviceMemory scratch_;  // its own: the phases around it pack parts in the communicator's
  PinnedMemory ends_;
  DeviceMemory slots_;
  GpuDirectRoute route_;
};

}  // namespace weft::cuda
