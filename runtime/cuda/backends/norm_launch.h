// The arguments of the norm's kernels, and the launch of the one that has no peers.
#pragma once

#include "runtime/cuda/kernels/norm/norm_kernels.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

// Without the team. `plan` is null for the local kernel.
NormArguments norm_arguments(const NormCall& call, const KernelPlan* plan);

// Normalises the output of the call's sum.
void launch_local_norm(NormCall call, cudaStream_t stream);

}  // namespace weft::cuda
