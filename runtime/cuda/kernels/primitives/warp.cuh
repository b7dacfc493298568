// What the lanes of a whole warp do together.
#pragma once

#include "runtime/cuda/kernels/primitives/fold.cuh"

namespace weft::cuda {

inline constexpr unsigned kAllLanes = ~0U;

__device__ inline int lane() { return threadIdx.x % kWarp; }

template <class T>
__device__ __forceinline__ T from_lane(T value, int owner) {
  auto words = bits_as<Lanes<uint32_t, sizeof(T) / 4>>(value);
#pragma unroll
  for (uint32_t& word : words.at) word = __shfl_sync(kAllLanes, word, owner);
  return bits_as<T>(words);
}

}  // namespace weft::cuda
