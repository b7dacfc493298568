// Copies and folds in this GPU's own memory.
#pragma once

#include <cuda_runtime_api.h>

#include "runtime/call/step_buffers.h"

namespace weft::cuda {

// Enqueues a step that touches no link. An average divides by `ranks`.
void launch_local_step(const Step& step, const StepBuffers& buffers, int ranks, cudaStream_t stream);

}  // namespace weft::cuda
