// Finds a peer's part of a window.
#pragma once

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"

namespace weft::cuda {

// `parts` is the window's list on this GPU. The load goes to L2, so a kernel makes it early.
__device__ inline std::byte* peer_pointer(std::byte* const* parts, int peer) {
  return parts != nullptr ? load_plain(parts + peer) : nullptr;
}

}  // namespace weft::cuda
