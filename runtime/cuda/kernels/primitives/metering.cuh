// Counts and times a call.
#pragma once

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

// Both are for one thread. Nothing is read, so neither waits for an answer from memory.
__device__ inline void count_call(const Metering& metering) {
  atomicAdd(&metering.meter->bytes, metering.bytes);
  atomicAdd(&metering.meter->calls, 1);
}

__device__ inline void add_time_since(const Metering& metering, uint64_t began_ns) {
  atomicAdd(&metering.meter->nanoseconds, nanoseconds() - began_ns);
}

}  // namespace weft::cuda
