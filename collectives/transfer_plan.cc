#include "collectives/transfer_plan.h"

#include "collectives/candidates.h"
#include "collectives/gpu_kernel_plan.h"
#include "collectives/kernel_limits.h"

namespace weft {
namespace {

size_t plan_packets_below(const JobModel& job) {
  const std::string& forced = job.options.algorithm;
  if (job.ranks() == 1 || job.ranks() > kMaxUnevenKernelRanks || forced == kExchangeKernelName) return 1;
  size_t below = 1;
  for (size_t bytes = kCudaPacketPayload;; below = bytes + 1, bytes *= 2) {
    // With room for the odd byte.
    const Collective even{.count = bytes + 1, .kind = CollectiveKind::all_to_all};
    const std::optional<KernelPlan> packets = plan_kernel(Kernel::one_shot, job.kernels, even);
    const std::optional<KernelPlan> pipes = plan_kernel(Kernel::pipeline, job.kernels, even);
    if (!packets || !pipes) return below;
    if (forced != name_of(Kernel::one_shot, even.kind) && packets->predicted_us > pipes->predicted_us)
      return below;
  }
}

}  // namespace

std::string_view TransferPlan::name_for(size_t bytes, bool is_part) const {
  if (is_part && bytes < packets_below) return name_of(Kernel::one_shot, CollectiveKind::all_to_all);
  const BackendKind backend = backend_for(bytes);
  return backend == BackendKind::kernels ? kExchangeKernelName
         : backend == BackendKind::nccl  ? kNcclName
                                         : kStagedName;
}

TransferPlan plan_transfers(const JobModel& job) {
  const bool has_nccl = find_nccl_needs(job).job;
  if (!job.is_one_domain()) return {.longer = has_nccl ? BackendKind::nccl : BackendKind::links};
  const std::string& forced = job.options.algorithm;
  if (has_nccl && forced == kNcclName) return {.longer = BackendKind::nccl};
  TransferPlan plan{.packets_below = plan_packets_below(job),
                    .kernels_below = SIZE_MAX,
                    .blocks = uneven_blocks(job.kernels),
                    .slot_bytes = uneven_slot_bytes(job.kernels)};
  if (!has_nccl || !job.kernels.has_pcie || forced == kExchangeKernelName) return plan;
  plan.kernels_below = kShortOverPcieBytes / 2 / (job.ranks() - 1);  // as for an all-to-all of such parts
  plan.packets_below = std::min(plan.packets_below, plan.kernels_below);
  plan.longer = BackendKind::nccl;
  return plan;
}

}  // namespace weft
