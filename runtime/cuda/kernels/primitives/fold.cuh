// collectives/fold.h, over the elements packed in a register or two.
#pragma once

#include <bit>

#include "collectives/fold.h"
#include "collectives/kernel_limits.h"
#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

template <class T, int Count>
struct Lanes {
  T at[Count];
};

template <class T, class Raw, int Count = sizeof(Raw) / sizeof(T)>
__device__ __forceinline__ Lanes<Accumulator<T>, Count> widen_lanes(Raw raw) {
  const auto packed = bits_as<Lanes<T, Count>>(raw);
  Lanes<Accumulator<T>, Count> wide;
#pragma unroll
  for (int i = 0; i < Count; ++i) wide.at[i] = widen(packed.at[i]);
  return wide;
}

template <ReduceOp Op, class A, int Count>
__device__ __forceinline__ Lanes<A, Count> combine_lanes(Lanes<A, Count> left, const Lanes<A, Count>& right) {
#pragma unroll
  for (int i = 0; i < Count; ++i) left.at[i] = combine<Op>(left.at[i], right.at[i]);
  return left;
}

template <class A, int Count>
__device__ __forceinline__ void scale_lanes(Lanes<A, Count>& lanes, double factor) {
#pragma unroll
  for (int i = 0; i < Count; ++i) lanes.at[i] = combine<ReduceOp::product>(lanes.at[i], factor_as<A>(factor));
}

template <class A, int Count>
__device__ __forceinline__ void divide_lanes(Lanes<A, Count>& lanes, int ranks) {
#pragma unroll
  for (int i = 0; i < Count; ++i) lanes.at[i] = divide(lanes.at[i], ranks);
}

// Two 16-bit floats with one instruction, the first in the low half.
template <class T>
__device__ __forceinline__ uint32_t narrow_pair(float first, float second) {
#ifdef __CUDA_ARCH__
  uint32_t pair;
  if constexpr (std::is_same_v<T, Float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
#else
  return narrow<T>(first).bits | uint32_t{narrow<T>(second).bits} << 16;
#endif
}

// The epilogue of a plain reduction: an average's division, and the one rounding.
template <class T, class Raw, class A, int Count>
__device__ __forceinline__ Raw finish(Lanes<A, Count> total, int divisor) {
  if (divisor != 1) divide_lanes(total, divisor);
  if constexpr (kIsNarrowFloat<T> && sizeof(T) == 2 && Count % 2 == 0) {
    Lanes<uint32_t, Count / 2> pairs;
#pragma unroll
    for (int i = 0; i < Count; i += 2) pairs.at[i / 2] = narrow_pair<T>(total.at[i], total.at[i + 1]);
    return bits_as<Raw>(pairs);
  } else {
    Lanes<T, Count> result;
#pragma unroll
    for (int i = 0; i < Count; ++i) result.at[i] = narrow<T>(total.at[i]);
    return bits_as<Raw>(result);
  }
}

// Folds one Raw of every rank, and calls `epilogue` with the unrounded lanes. load_group(first, raw) gives
// those of ranks first to first + kCudaFoldGroup - 1, as far as there are any. With `is_scaled`, each rank's
// values are first multiplied by factor_of(rank).
template <class T, ReduceOp Op, class Raw, class LoadGroup, class FactorOf, class Epilogue>
__device__ __forceinline__ void fold_ranks(int ranks, const LoadGroup& load_group, bool is_scaled,
                                           const FactorOf& factor_of, const Epilogue& epilogue) {
  using A = Accumulator<T>;
  constexpr int kCount = sizeof(Raw) / sizeof(T);
  using Wide = Lanes<A, kCount>;

  const auto join = [](const Wide& left, const Wide& right) { return combine_lanes<Op>(left, right); };
  const auto fold_group = [&](int group) {
    const int first = group * kCudaFoldGroup;
    Raw raw[kCudaFoldGroup];
    load_group(first, raw);
    const auto leaf = [&](int source) {
      Wide wide = widen_lanes<T>(raw[source]);
      if (Op == ReduceOp::sum && is_scaled) scale_lanes(wide, factor_of(first + source));
      return wide;
    };
    return fold_subtree<kCudaFoldGroup>(0, ranks - first, leaf, join);
  };
  constexpr int kDepth = std::bit_width(unsigned{kMaxCudaRanks / kCudaFoldGroup});
  epilogue(fold_tree<kDepth>((ranks + kCudaFoldGroup - 1) / kCudaFoldGroup, fold_group, join));
}

// fold_ranks() for a collective, whose operator Op stands for. `deliver` gets the finished Raw.
template <class T, ReduceOp Op, class Raw, class LoadGroup, class FactorOf, class Deliver>
__device__ __forceinline__ void reduce_ranks(ReduceOp op, int ranks, const LoadGroup& load_group,
                                             const FactorOf& factor_of, const Deliver& deliver) {
  fold_ranks<T, Op, Raw>(ranks, load_group, op == ReduceOp::scaled_sum, factor_of, [&](const auto& total) {
    deliver(finish<T, Raw>(total, Op == ReduceOp::sum && op == ReduceOp::average ? ranks : 1));
  });
}

template <ReduceOp Op>
using OpConstant = std::integral_constant<ReduceOp, Op>;

// The operator is chosen inside the kernel, so that there is one kernel a type. An average and a scaled sum
// count as sums.
template <class T, class Body>
__device__ __forceinline__ void with_operator(ReduceOp op, const Body& body) {
  if constexpr (std::is_same_v<T, uint8_t>) {
    if (op == ReduceOp::bit_and) return body(OpConstant<ReduceOp::bit_and>());
    if (op == ReduceOp::bit_or) return body(OpConstant<ReduceOp::bit_or>());
    if (op == ReduceOp::bit_xor) return body(OpConstant<ReduceOp::bit_xor>());
  }
  if (op == ReduceOp::product) return body(OpConstant<ReduceOp::product>());
  if (op == ReduceOp::min) return body(OpConstant<ReduceOp::min>());
  if (op == ReduceOp::max) return body(OpConstant<ReduceOp::max>());
  body(OpConstant<ReduceOp::sum>());
}

}  // namespace weft::cuda
