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

// By the contract's tree. Every lane gets it.
__device__ inline float sum_of_lanes(float value) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2)
    value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

// sum_of_lanes() of four values at once, in six shuffles. Lane i gets that of value i % 4.
__device__ inline float sums_of_lanes(const Lanes<float, 4>& values) {
  const auto halve = [](float low, float high, int distance) {
    const bool keeps_high = (lane() & distance) != 0;
    return (keeps_high ? high : low) + __shfl_xor_sync(kAllLanes, keeps_high ? low : high, distance);
  };
  float sum = halve(halve(values.at[0], values.at[1], 1), halve(values.at[2], values.at[3], 1), 2);
#pragma unroll
  for (int distance = 4; distance < kWarp; distance *= 2) sum += __shfl_xor_sync(kAllLanes, sum, distance);
  return sum;
}

// In each aligned run of that many lanes.
template <int Lanes>
__device__ uint32_t largest_among(uint32_t value) {
#pragma unroll
  for (int distance = 1; distance < Lanes; distance *= 2)
    value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

}  // namespace weft::cuda
