// Lays out a call for the kernel that its plan names.
#pragma once

#include "runtime/cuda/kernels/packet_kernel.h"
#include "runtime/cuda/kernels/pipeline_kernel.h"

namespace weft::cuda {

// `placement` is empty unless the plan has zero-copy slices.
PacketArguments packet_arguments(const KernelPlan& plan, const TeamView& team, const Call& call,
                                 const CallPlacement& placement);
PipelineArguments pipeline_arguments(const KernelPlan& plan, const TeamView& team, const Call& call,
                                     const CallPlacement& placement);

}  // namespace weft::cuda
