// Counts a call that has ended.
#pragma once

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

// For one thread. Nothing is read, so the kernel's end waits for no answer from memory.
__device__ inline void add_to_meter(const Metering& metering, uint64_t began_ns) {
  atomicAdd(&metering.meter->nanoseconds, nanoseconds() - began_ns);
  atomicAdd(&metering.meter->bytes, metering.bytes);
  atomicAdd(&metering.meter->calls, 1);
}

}  // namespace weft::cuda
