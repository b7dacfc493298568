// Folds a range of every rank's data, by a block's threads.
#pragma once

#include "runtime/cuda/kernels/primitives/fold.cuh"
#include "runtime/cuda/kernels/primitives/headers.cuh"

namespace weft::cuda {

// Sixteen 8-bit values would take too many registers once they are widened.
template <class T>
using FoldVector = std::conditional_t<sizeof(T) == 1, uint2, uint4>;

// A `Range` has these members: ranks, op, threads, load<Raw>(rank, at) and deliver(at, raw).
template <class T, ReduceOp Op, class Raw, class Range>
__device__ __forceinline__ void fold_range(const Range& range, int begin, int end) {
#pragma unroll 1
  for (int at = begin + threadIdx.x * sizeof(Raw); at < end; at += range.threads() * sizeof(Raw)) {
    const auto load_group = [&](int first, auto& values) {
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        values[i] = {};
        if (first + i < range.ranks()) values[i] = range.template load<Raw>(first + i, at);
      }
    };
    reduce_ranks<T, Op, Raw>(
        range.op(), range.ranks(), load_group, [](int rank) { return HeaderExchange::of(rank).factor; },
        [&](Raw result) { range.deliver(at, result); });
  }
}

// With few ranks, one vector of each would not fill a link. So a thread loads two or four.
inline constexpr int kFewRanks = kGroup / 2;
template <class T, ReduceOp Op, class Range>
__device__ __forceinline__ void fold_few_ranks(const Range& range, int end) {
  using Raw = FoldVector<T>;
  constexpr int kRow = kWarp * sizeof(Raw);
  const int rows = range.ranks() <= 2 ? 4 : 2;
  const int threads = range.threads() / kWarp * kWarp;
  if (threadIdx.x >= threads) return;
#pragma unroll 1
  for (int start = threadIdx.x / kWarp * rows * kRow + threadIdx.x % kWarp * sizeof(Raw); start < end;
       start += threads * rows * sizeof(Raw)) {
    Raw raw[kGroup] = {};
    const auto load_rows = [&](int width) {
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        if (i % width < range.ranks() && i / width * kRow < end - start)
          raw[i] = range.template load<Raw>(i % width, start + i / width * kRow);
      }
    };
    rows == 4 ? load_rows(2) : load_rows(4);
#pragma unroll 1
    for (int at = start; at < min(end, start + rows * kRow); at += kRow) {
      const auto load_group = [&](int /*first*/, auto& values) {
#pragma unroll
        for (int i = 0; i < kFewRanks; ++i) values[i] = raw[i];
      };
      reduce_ranks<T, Op, Raw, kFewRanks>(
          range.op(), range.ranks(), load_group, [](int rank) { return HeaderExchange::of(rank).factor; },
          [&](Raw result) { range.deliver(at, result); });
      // Registers cannot be indexed, so the next ones move up.
#pragma unroll
      for (int i = 0; i + 2 < kGroup; ++i) raw[i] = rows == 4 ? raw[i + 2] : raw[(i + 4) % kGroup];
    }
  }
}

// `is_aligned`: all sources and destinations, to 16 bytes.
template <class T, ReduceOp Op, bool ReadsPeers, class Range>
__device__ __forceinline__ void fold_bytes(const Range& range, int bytes, bool is_aligned) {
  const int in_vectors = is_aligned ? bytes / 16 * 16 : 0;
  if (ReadsPeers && range.ranks() <= kFewRanks) {
    if constexpr (ReadsPeers) fold_few_ranks<T, Op>(range, in_vectors);
  } else {
    fold_range<T, Op, FoldVector<T>>(range, 0, in_vectors);
  }
  fold_range<T, Op, T>(range, in_vectors, bytes);
}

}  // namespace weft::cuda
