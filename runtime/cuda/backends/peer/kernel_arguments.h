// Lays out a call for the kernel that its plan names.
#pragma once

#include "collectives/transfer_plan.h"
#include "runtime/call/transfer.h"
#include "runtime/cuda/kernels/packet_kernel.h"
#include "runtime/cuda/kernels/pipeline_kernel.h"
#include "runtime/cuda/kernels/uneven_kernel.h"

namespace weft::cuda {

// `placement` is empty unless the plan has zero-copy slices.
PacketArguments packet_arguments(const KernelPlan& plan, const TeamView& team, const Call& call,
                                 const CallPlacement& placement);
PipelineArguments pipeline_arguments(const KernelPlan& plan, const TeamView& team, const Call& call,
                                     const CallPlacement& placement);
// For at most kMaxUnevenKernelRanks ranks. `blocks` becomes those of this rank's launch.
UnevenArguments uneven_arguments(const TransferPlan& plan, const TeamView& team, const Collective& signature,
                                 std::span<const Transfer> parts, int& blocks);

}  // namespace weft::cuda
