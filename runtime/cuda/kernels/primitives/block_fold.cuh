// Folds a range of every rank's data, by a block's threads.
#pragma once

#include "runtime/cuda/kernels/primitives/fold.cuh"
#include "runtime/cuda/kernels/primitives/headers.cuh"

namespace weft::cuda {

// Sixteen 8-bit values would take too many registers once they are widened.
template <class T>
using FoldVector = std::conditional_t<sizeof(T) == 1, uint2, uint4>;

// A `Range` has these members: ranks, op, threads, load<Raw>(rank, at) and deliver<MostRanks>(at, raw).
template <class T, ReduceOp Op, class Raw, class Range, class Epilogue>
__device__ __forceinline__ void fold_unrounded(const Range& range, int begin, int end,
                                               const Epilogue& epilogue) {
#pragma unroll 1
  for (int at = begin + threadIdx.x * sizeof(Raw); at < end; at += range.threads() * sizeof(Raw)) {
    const auto load_group = [&](int first, auto& values) {
#pragma unroll
      for (int i = 0; i < kCudaFoldGroup; ++i) {
        values[i] = {};
        if (first + i < range.ranks()) values[i] = range.template load<Raw>(first + i, at);
      }
    };
    fold_ranks<T, Op, Raw>(
        range.ranks(), load_group, range.op() == ReduceOp::scaled_sum,
        [](int rank) { return HeaderExchange::of(rank).factor; },
        [&](const auto& total) { epilogue(at, total); });
  }
}

template <class T, ReduceOp Op, class Raw, class Range>
__device__ __forceinline__ void fold_range(const Range& range, int begin, int end) {
  fold_unrounded<T, Op, Raw>(range, begin, end, [&](int at, const auto& total) {
    const bool divides = Op == ReduceOp::sum && range.op() == ReduceOp::average;
    range.template deliver<kMaxCudaRanks>(at, finish<T, Raw>(total, divides ? range.ranks() : 1));
  });
}

// What leaves every sum as it is. In floating point only -0 does.
template <class T>
__device__ uint4 nothing_to_add() {
  constexpr bool kIsFloat = std::is_floating_point_v<Accumulator<T>>;
  constexpr uint32_t kHigh = !kIsFloat ? 0 : sizeof(T) == 2 ? 0x80008000 : 0x80000000;
  constexpr uint32_t kLow = sizeof(T) == 8 ? 0 : kHigh;
  return {kLow, kHigh, kLow, kHigh};
}

// The usual case, in code without branches: a short call takes as long as one thread's instructions. A thread
// always has kCudaFoldGroup loads in flight, from several rows if there are few ranks, or they would not fill
// a link.
template <class T, int MostRanks, class Range>
__device__ __forceinline__ void sum_rows(const Range& range, int end, float factor) {
  using Wide = decltype(widen_lanes<T>(uint4{}));
  constexpr int kRows = kCudaFoldGroup / MostRanks;
  constexpr int kRow = kWarp * sizeof(uint4);
  const int warps = range.threads() / kWarp;
  if (threadIdx.x >= warps * kWarp) return;
#pragma unroll 1
  for (int at = threadIdx.x / kWarp * kRows * kRow + threadIdx.x % kWarp * sizeof(uint4); at < end;
       at += warps * kRows * kRow) {
    uint4 raw[kRows][MostRanks];
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int rank = 0; rank < MostRanks; ++rank) {
        raw[row][rank] = nothing_to_add<T>();
        const bool exists = rank <= MostRanks / 2 || rank < range.ranks();
        if (exists && (row == 0 || row * kRow < end - at))
          raw[row][rank] = range.template load<uint4>(rank, at + row * kRow);
      }
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      Wide total = fold_subtree<MostRanks>(
          0, MostRanks, [&](int rank) { return widen_lanes<T>(raw[row][rank]); },
          [](const Wide& left, const Wide& right) { return combine_lanes<ReduceOp::sum>(left, right); });
      if constexpr (std::is_floating_point_v<Accumulator<T>>) {
#pragma unroll
        for (auto& lane : total.at) lane *= factor;
      }
      if (row == 0 || row * kRow < end - at)
        range.template deliver<MostRanks>(at + row * kRow, finish<T, uint4>(total, 1));
    }
  }
}

// `is_aligned`: all sources and destinations, to 16 bytes. There are at least two ranks.
template <class T, ReduceOp Op, class Range>
__device__ __forceinline__ void fold_bytes(const Range& range, int bytes, bool is_aligned) {
  const int in_vectors = is_aligned ? bytes / 16 * 16 : 0;
  const int ranks = range.ranks();
  constexpr bool kHasRows = Op == ReduceOp::sum && sizeof(T) > 1;
  // To divide by a power of two is to multiply by its inverse.
  const bool multiplies = range.op() == ReduceOp::average && std::is_floating_point_v<Accumulator<T>> &&
                          (ranks & (ranks - 1)) == 0;
  if (__builtin_expect(kHasRows && ranks <= kCudaFoldGroup && (range.op() == ReduceOp::sum || multiplies),
                       true)) {
    if constexpr (kHasRows) {
      const auto factor = [&](float inverse) { return multiplies ? inverse : 1; };
      ranks > 4   ? sum_rows<T, 8>(range, in_vectors, factor(0.125))
      : ranks > 2 ? sum_rows<T, 4>(range, in_vectors, factor(0.25))
                  : sum_rows<T, 2>(range, in_vectors, factor(0.5));
    }
  } else {
    fold_range<T, Op, FoldVector<T>>(range, 0, in_vectors);
  }
  if (__builtin_expect(in_vectors < bytes, false)) fold_range<T, Op, T>(range, in_vectors, bytes);
}

}  // namespace weft::cuda
