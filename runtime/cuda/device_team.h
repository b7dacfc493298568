#pragma once

#include <map>
#include <optional>

#include "collectives/kernel_plan.h"
#include "runtime/cuda/gpu_survey.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/stream_order.h"
#include "runtime/shared_buffers.h"
#include "runtime/transfer.h"
#include "transport/device_window.h"

namespace weft::cuda {

// A host's two or more ranks with their workspaces mapped, proven by a real exchange; and the kernels that
// use them.
class DeviceTeam {
 public:
  // Collective on each host, with `device` current. `cards` are by rank. Without peer access, all members
  // throw AgreedFailure with ErrorCode::cuda and the likely cause. `common` must outlive this.
  DeviceTeam(const LocalGroup& group, int device, std::span<const GpuCard> cards,
             const TransferArguments& common);

  void run(const KernelPlan& plan, const Call& call, const SharedBuffers& buffers, cudaStream_t stream) const;
  // Only compares the call's signature.
  void meet(const Collective& signature, cudaStream_t stream) const;
  // At most kMaxMoves, in a job on one host. Each waits only for earlier ones between the same two ranks.
  void exchange(std::span<const Transfer> transfers, int max_blocks, cudaStream_t stream);

 private:
  TeamView view_for_call() const;
  void map_and_probe();
  void run_probe(cudaStream_t stream, uint64_t* unreachable) const;
  std::string likely_cause(std::span<const GpuCard> cards) const;

  const LocalGroup& group_;
  int device_;
  const TransferArguments& common_;
  std::optional<DeviceWindow> window_;
  TeamView view_{};
  bool launches_early_ = false;
  std::map<int, StreamOrder> pipe_orders_;
};

}  // namespace weft::cuda
