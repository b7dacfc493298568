// How a kernel fails without a trap, which would take the whole CUDA context with it.
#pragma once

#include <weft/device/wait.cuh>

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// The caller is one of `threads` that share the work.
__device__ inline void fill_bytes(std::byte* buffer, size_t bytes, uint8_t value, size_t thread,
                                  size_t threads) {
  const size_t vectors = is_aligned(buffer, 16) ? bytes / 16 : 0;
  const uint32_t word = value * 0x01010101U;
  for (size_t i = thread; i < vectors; i += threads)
    store_plain(reinterpret_cast<uint4*>(buffer) + i, {word, word, word, word});
  for (size_t i = vectors * 16 + thread; i < bytes; i += threads) store_plain(buffer + i, std::byte{value});
}

// All ones is a NaN in every floating type.
__device__ inline void fill_with_nan(std::byte* buffer, size_t bytes, size_t thread, size_t threads) {
  fill_bytes(buffer, bytes, 0xff, thread, threads);
}

// For a block that has failed: nothing behind it runs until the host allows that, or ends the process.
__device__ inline void hold_stream(HostWords& host) {
  if (threadIdx.x == 0) await_release(host);
}

}  // namespace weft::cuda
