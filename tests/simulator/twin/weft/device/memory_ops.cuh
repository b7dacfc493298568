// The twin of the public part of the kernels' memory operations.
#pragma once

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"

namespace weft::device {
using namespace cuda;
namespace detail {
using namespace cuda;
}
}  // namespace weft::device
