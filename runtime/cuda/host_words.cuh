// A kernel's side of HostWords: the clock by which it waits, and what it does once it has failed.
#pragma once

#include "runtime/cuda/memory_ops.cuh"

namespace weft::cuda {

// By the host's clock, since the GPU's own goes on while the job is suspended. `since` is 0 at first.
__device__ inline uint64_t waited_ns(HostWords& host, uint64_t& since) {
  const uint64_t now = relaxed(host.now_ns);
  if (since == 0) since = now;
  return now - since;
}

__device__ inline bool is_overdue(HostWords& host, uint64_t waited, uint64_t timeout_ns) {
  return waited >= (timeout_ns == kPresentTimeout ? relaxed(host.timeout_ns) : timeout_ns);
}

// For a block that has failed: nothing behind it runs until the host allows that, or ends the process.
__device__ inline void hold_stream(HostWords& host) {
  while (threadIdx.x == 0 && !relaxed(host.release)) __nanosleep(100'000);
}

}  // namespace weft::cuda
