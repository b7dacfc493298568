// Copies by a block's warps.
#pragma once

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

inline constexpr int kLoadsInFlight = 8;
inline constexpr int kChunk = kWarp * kLoadsInFlight * sizeof(uint4);  // what one warp copies at a time

struct Policies {
  CachePolicy load;
  CachePolicy store;
};

struct Copy {
  std::byte* to;
  const std::byte* from;
  int bytes;
};

template <class Unit>
__device__ void copy_units(std::byte* to, const std::byte* from, int bytes, Policies policies) {
  constexpr int kStride = kWarp * sizeof(Unit);
#pragma unroll 1
  for (int at = threadIdx.x % kWarp * sizeof(Unit); at < bytes; at += kStride * kLoadsInFlight) {
    Unit values[kLoadsInFlight] = {};
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (at + i * kStride < bytes) values[i] = load_data<Unit>(from + at + i * kStride, policies.load);
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (at + i * kStride < bytes) store_data(to + at + i * kStride, values[i], policies.store);
    }
  }
}

// By one warp, in the widest units that both addresses allow.
__device__ inline void copy_chunk(std::byte* to, const std::byte* from, int bytes, Policies policies) {
  int copied = 0;
  if (is_aligned(to, 16) && is_aligned(from, 16)) {
    copied = bytes / 16 * 16;
    copy_units<uint4>(to, from, copied, policies);
  } else if (is_aligned(to, 4) && is_aligned(from, 4)) {
    copied = bytes / 4 * 4;
    copy_units<uint32_t>(to, from, copied, policies);
  }
  if (copied < bytes) copy_units<uint8_t>(to + copied, from + copied, bytes - copied, policies);
}

// Spreads copy_at(0) to copy_at(count - 1), of at most `longest` bytes each, over the first `warps` warps. It
// starts with the one at `first`, so that the ranks need not all turn to one peer.
template <class CopyAt>
__device__ __forceinline__ void copy_all(const CopyAt& copy_at, int count, int first, int longest, int warps,
                                         Policies policies) {
  const unsigned chunks = count * ((longest + kChunk - 1) / kChunk);
#pragma unroll 1
  for (unsigned chunk = threadIdx.x / kWarp; chunk < chunks; chunk += warps) {
    const unsigned row = chunk / count;
    const Copy copy = copy_at(wrap(chunk - row * count + first, count));
    const int offset = row * kChunk;
    const int bytes = min(kChunk, copy.bytes - offset);
    if (bytes > 0 && copy.to != copy.from) copy_chunk(copy.to + offset, copy.from + offset, bytes, policies);
  }
}

}  // namespace weft::cuda
