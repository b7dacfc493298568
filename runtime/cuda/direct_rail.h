#pragma once

#include "collectives/schedule/cursor.h"
#include "runtime/cuda/direct_exchange.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/stream_starter.h"
#include "runtime/device_executor.h"

namespace weft::cuda {

// Runs a rail's phase over UCX without host memory. The transfer kernel passes chunks through a few slots on
// the GPU, so that the NIC never holds the caller's buffer and nothing is registered at call time.
class DirectRail {
 public:
  // Throws if UCX cannot use GPU memory. `common` has the arguments that no launch changes.
  DirectRail(const DeviceExecutor::Context& context, const JobModel& job, const TransferArguments& common,
             int device);
  DirectRail(const DirectRail&) = delete;
  DirectRail& operator=(const DirectRail&) = delete;
  ~DirectRail();

  std::string address() const { return route_.links->address(); }
  // With every rank's address.
  void connect(std::vector<std::string> addresses, Seconds limit);

  // `id` is that of the call that this is a phase of.
  void run_rounds(const Schedule& schedule, const Call& call, const CallId& id, cudaStream_t stream);
  void deal_parts(const Call& call, const CallId& id, cudaStream_t stream);

 private:
  void exchange(std::span<const Transfer> round, const CallId& id, cudaStream_t stream);
  void launch_batch(std::span<const Transfer> transfers, const CallId& id, cudaStream_t stream);

  const TransferArguments& common_;
  StreamStarter starter_;
  std::vector<int> ranks_;  // of the rail, by host
  int host_;
  Grouping grouping_;
  ScheduleCursor cursor_;
  DeviceMemory scratch_;  // its own: the phases around it pack parts in the communicator's
  PinnedMemory ends_;
  DeviceMemory slots_;
  DirectRoute route_;
};

}  // namespace weft::cuda
