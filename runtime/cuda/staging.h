#pragma once

#include "runtime/cuda/host_pipe.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/stream_starter.h"
#include "runtime/device_executor.h"
#include "runtime/host/step_runner.h"
#include "transport/cuda_calls.h"

namespace weft::cuda {

// Takes GPU data over the host's links. The transfer kernel passes chunks through pinned memory, and an
// operation on the progress thread does the rest.
class Staging {
 public:
  // `common` has the arguments that all launches of a call share, and must outlive this.
  Staging(const DeviceExecutor::Context& context, const JobModel& job, const TransferArguments& common,
          bool carries_transfers);

  // `id` is that of the call that this is a phase of.
  void run(const JobModel& job, Scope scope, const Call& call, const CallId& id, cudaStream_t stream);
  // At most kMaxMoves. With `are_parts`, they belong to an uneven collective.
  void exchange(std::span<const Transfer> transfers, bool are_parts, cudaStream_t stream);

 private:
  DeviceExecutor::Context context_;
  const TransferArguments& common_;
  StreamStarter starter_;
  PinnedMemory memory_;
  HostPipe up_;
  HostPipe down_;
  std::vector<HostPipe> transfer_pipes_;
  host::StepRunner job_runner_;
  std::optional<host::StepRunner> rail_runner_;
};

}  // namespace weft::cuda
