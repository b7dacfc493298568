// The norm's arithmetic on a run of a row, of which each lane of a warp has one Raw.
#pragma once

#include "runtime/cuda/kernels/norm/norm_kernels.h"
#include "runtime/cuda/kernels/primitives/failure.cuh"
#include "runtime/cuda/kernels/primitives/warp.cuh"

namespace weft::cuda {

// The contract's tree over up to kWarp squared values, for a whole warp. A lane takes two at a time:
// `fetch(load_both)` must call `load_both(value_at)`, and may repeat that until they have come.
template <class Fetch>
  requires std::is_class_v<Fetch>
__device__ __forceinline__ float sum_in_order(int count, const Fetch& fetch) {
  float own = 0;
#pragma unroll 1
  for (int first = 0;; first += 2 * kWarp) {
    const int index = first + 2 * lane();
    float pair = 0;
    fetch([&](const auto& value_at) {
      const float even = index < count ? value_at(index) : 0;
      pair = even + (index + 1 < count ? value_at(index + 1) : 0);
    });
    const float sum = sum_of_lanes(pair);
    if (count <= 2 * kWarp) return sum;
    if (lane() == first / (2 * kWarp)) own = sum;
    if (first + 2 * kWarp >= count) return sum_of_lanes(own);
  }
}

__device__ inline float sum_in_order(int count, const float* values) {
  return sum_in_order(count,
                      [&](const auto& load_both) { load_both([&](int index) { return values[index]; }); });
}

template <class T, class Raw>
class RowValues {
 public:
  static constexpr int kCount = sizeof(Raw) / sizeof(T);

  // `run` counts the runs of kWarp * kCount values in the row.
  __device__ RowValues(const NormArguments& arguments, int row, int run)
      : arguments_(arguments), row_(row), column_((run * kWarp + lane()) * kCount) {}

  __device__ void prefetch() const {
    if (left() <= 0) return;
    cuda::prefetch(arguments_.in + index() * sizeof(T));
    cuda::prefetch(norm().weight + column_ * sizeof(T));
    if (norm().residual != nullptr) cuda::prefetch(norm().residual + index() * sizeof(T));
  }

  // These give zeros beyond the row's end.
  __device__ Raw input() const { return load(arguments_.in, index(), evict_first()); }
  __device__ Raw residual() const {
    return norm().residual != nullptr ? load(norm().residual, index(), evict_first()) : Raw{};
  }
  __device__ Raw new_residual() const { return load(norm().new_residual, index(), evict_first()); }
  __device__ Raw weight() const {
    if (!arguments_.is_aligned) return load_each(norm().weight + column_ * sizeof(T), left());
    return left() > 0 ? load_plain(reinterpret_cast<const Raw*>(norm().weight + column_ * sizeof(T))) : Raw{};
  }

  // Writes the new residual, and returns the sum of the whole run's squares.
  __device__ float add(Raw sum, Raw residual) const {
    auto values = widen_lanes<T>(sum);
    if (norm().residual != nullptr) values = combine_lanes<ReduceOp::sum>(values, widen_lanes<T>(residual));
    const Raw rounded = finish<T, Raw>(values, 1);
    store<T>(norm().new_residual, rounded, evict_normal());
    values = widen_lanes<T>(rounded);
    return sum_of_lanes(fold_subtree<kCount>(
        0, kCount, [&](int i) { return values.at[i] * values.at[i]; },
        [](float a, float b) { return a + b; }));
  }

  __device__ void normalise(Raw residual, Raw weight, float inverse_rms) const {
    auto values = widen_lanes<T>(residual);
    const auto weights = widen_lanes<T>(weight);
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      values.at[i] = norm().normalise(values.at[i], inverse_rms, weights.at[i]);
    const Raw rounded = finish<T, Raw>(values, 1);
    norm().scales == nullptr ? store<T>(norm().normed, rounded, evict_first()) : cast(*this, rounded);
  }

 private:
  __device__ const Norm& norm() const { return arguments_.norm; }
  __device__ size_t index() const { return size_t(row_) * norm().hidden + column_; }
  __device__ int left() const { return norm().hidden - column_; }

  __device__ Raw load(const std::byte* array, size_t at, CachePolicy policy) const {
    if (!arguments_.is_aligned) return load_each(array + at * sizeof(T), left());
    return left() > 0 ? load_data<Raw>(array + at * sizeof(T), policy) : Raw{};
  }
  template <class Element, class Unit>
  __device__ void store(std::byte* array, Unit values, CachePolicy policy) const {
    std::byte* const to = array + index() * sizeof(Element);
    if (!arguments_.is_aligned) return store_each<Element>(to, values, left());
    if (left() > 0) store_data(to, values, policy);
  }

  // These two are rolled loops, and no calls, which would take registers from the usual case.
  __device__ static Raw load_each(const std::byte* from, int count) {
    Lanes<T, kCount> values{};
#pragma unroll 1
    for (int next = min(count, kCount) - 1; next >= 0; --next) {
#pragma unroll
      for (int i = kCount - 1; i > 0; --i) values.at[i] = values.at[i - 1];
      values.at[0] = load_data<T>(from + next * sizeof(T), evict_first());
    }
    return bits_as<Raw>(values);
  }
  template <class Element, class Unit>
  __device__ static void store_each(std::byte* to, Unit unit, int count) {
    auto values = bits_as<Lanes<Element, kCount>>(unit);
#pragma unroll 1
    for (int next = 0; next < min(count, kCount); ++next) {
      store_plain(reinterpret_cast<Element*>(to) + next, values.at[0]);
#pragma unroll
      for (int i = 1; i < kCount; ++i) values.at[i - 1] = values.at[i];
    }
  }

  __device__ __forceinline__ static void cast(RowValues run, Raw normed) {
    constexpr int kLanesOfAScale = moe::kValuesOfAScale / kCount;
    const auto values = widen_lanes<T>(normed);
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < run.left()) largest = max(largest, bits_as<uint32_t>(values.at[i]) & kFloatMagnitude);
    }
    const moe::Scale scale = moe::scale_for(largest_among<kLanesOfAScale>(largest), moe::Cast::fp8);
    Lanes<uint16_t, kCount / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount; i += 2)
      pairs.at[i / 2] = moe::round_pair(values.at[i] * scale.factor, values.at[i + 1] * scale.factor);
    const Norm& norm = run.norm();
    run.store<uint8_t>(norm.normed, bits_as<std::conditional_t<kCount == 8, uint64_t, uint32_t>>(pairs),
                       evict_first());
    if (run.left() <= 0 || lane() % kLanesOfAScale != 0) return;
    store_plain(norm.scales + size_t(run.row_) * norm.scales_of_a_row() + run.column_ / moe::kValuesOfAScale,
                scale.scale);
  }

  const NormArguments& arguments_;
  int row_;
  int column_;
};

// For CallBlock::leave().
struct NanNorm {
  __device__ void operator()(size_t thread, size_t threads) const {
    const Norm& norm = arguments.norm;
    const size_t bytes = arguments.signature.bytes();
    fill_with_nan(norm.new_residual, bytes, thread, threads);
    fill_with_nan(norm.normed, norm.scales != nullptr ? arguments.signature.count : bytes, thread, threads);
  }

  const NormArguments& arguments;
};

}  // namespace weft::cuda
