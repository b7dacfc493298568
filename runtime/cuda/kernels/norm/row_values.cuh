// The norm's arithmetic on runs of a row. Each lane of a warp has one Raw of a run.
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

// Up to four runs that follow each other in a row. Without IsAligned, each value is a load of its own.
template <class T, class Raw, bool IsAligned>
class RowValues {
 public:
  static constexpr int kCount = sizeof(Raw) / sizeof(T);
  static constexpr int kRun = kWarp * kCount;
  static constexpr int kRuns = 4;
  using Raws = Lanes<Raw, kRuns>;

  __device__ RowValues(const NormArguments& arguments, int row, int first_run, int runs = kRuns)
      : arguments_(arguments),
        row_(row),
        column_(first_run * kRun + lane() * kCount),
        runs_(runs),
        left_(min(arguments.norm.hidden, (first_run + runs) * kRun) - column_) {}

  __device__ void prefetch() const {
#pragma unroll 1
    for (int at = 0; at < left_; at += kRun) {
      cuda::prefetch(arguments_.in + (index() + at) * sizeof(T));
      cuda::prefetch(norm().weight + (column_ + at) * sizeof(T));
      if (norm().residual != nullptr) cuda::prefetch(norm().residual + (index() + at) * sizeof(T));
    }
  }

  // These give zeros beyond the end.
  __device__ Raws input() const { return load<false>(arguments_.in + index() * sizeof(T)); }
  __device__ Raws residual() const {
    return norm().residual != nullptr ? load<false>(norm().residual + index() * sizeof(T)) : Raws{};
  }
  __device__ Raws new_residual() const { return load<false>(norm().new_residual + index() * sizeof(T)); }
  __device__ Raws weights() const { return load<true>(norm().weight + column_ * sizeof(T)); }

  // Turns the sums into the new residual, and writes that. Lane i gets the sum of the squares of run i % 4.
  __device__ __forceinline__ float add(Raws& sums, const Raws& residuals, CachePolicy policy) const {
    Lanes<float, kRuns> squares{};
    for_each_run([&](int run) {
      if (norm().residual != nullptr) {
        sums.at[run] = finish<T, Raw>(
            combine_lanes<ReduceOp::sum>(widen_lanes<T>(sums.at[run]), widen_lanes<T>(residuals.at[run])), 1);
      }
      store<T>(norm().new_residual, run, sums.at[run], policy);
      const auto values = widen_lanes<T>(sums.at[run]);
      squares.at[run] = fold_subtree<kCount>(
          0, kCount, [&](int i) { return values.at[i] * values.at[i]; },
          [](float a, float b) { return a + b; });
    });
    return sums_of_lanes(squares);
  }

  __device__ __forceinline__ void normalise(Raws values, const Raws& weights, float inverse_rms) const {
    for_each_run([&](int run) {
      auto wide = widen_lanes<T>(values.at[run]);
      auto factors = widen_lanes<T>(weights.at[run]);
      if (norm().adds_one) {
#pragma unroll
        for (float& factor : factors.at) factor += 1;
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) wide.at[i] = wide.at[i] * inverse_rms * factors.at[i];
      values.at[run] = finish<T, Raw>(wide, 1);
      if (norm().scales == nullptr) store<T>(norm().normed, run, values.at[run], evict_first());
    });
#pragma unroll 1
    for (int run = 0; norm().scales != nullptr && run < runs_; ++run) cast(run, take_first(values));
  }

 private:
  __device__ const Norm& norm() const { return arguments_.norm; }
  __device__ size_t index() const { return size_t(row_) * norm().hidden + column_; }

  template <class Visit>
  __device__ __forceinline__ void for_each_run(const Visit& visit) const {
#pragma unroll
    for (int run = 0; run < kRuns && (run == 0 || run < runs_); ++run) visit(run);
  }

  // For a rolled loop, whose array can then stay in registers.
  template <class Value, int Count>
  __device__ static Value take_first(Lanes<Value, Count>& values, Value new_last = {}) {
    const Value first = values.at[0];
#pragma unroll
    for (int i = 1; i < Count; ++i) values.at[i - 1] = values.at[i];
    values.at[Count - 1] = new_last;
    return first;
  }

  template <bool IsCached>
  __device__ __forceinline__ Raws load(const std::byte* from) const {
    Raws raws{};
#pragma unroll
    for (int run = 0; run < kRuns; ++run, from += kRun * sizeof(T)) {
      if (run * kRun >= left_) continue;
      if constexpr (IsAligned) {
        raws.at[run] =
            IsCached ? load_plain(reinterpret_cast<const Raw*>(from)) : load_data<Raw>(from, evict_first());
      } else {
        Lanes<T, kCount> values{};
#pragma unroll 1
        for (int i = 0; i < kCount; ++i)
          take_first(values,
                     run * kRun + i < left_ ? load_data<T>(from + i * sizeof(T), evict_first()) : T{});
        raws.at[run] = bits_as<Raw>(values);
      }
    }
    return raws;
  }

  template <class Element, class Unit>
  __device__ void store(std::byte* array, int run, Unit unit, CachePolicy policy) const {
    std::byte* const to = array + index() * sizeof(Element) + run * kRun * sizeof(Element);
    if constexpr (IsAligned) {
      if (run * kRun < left_) store_data(to, unit, policy);
    } else {
      auto values = bits_as<Lanes<Element, kCount>>(unit);
#pragma unroll 1
      for (int i = 0; i < min(left_ - run * kRun, kCount); ++i)
        store_plain(reinterpret_cast<Element*>(to) + i, take_first(values));
    }
  }

  __device__ __forceinline__ void cast(int run, Raw normed) const {
    constexpr int kLanesOfAScale = moe::kValuesOfAScale / kCount;
    const auto values = widen_lanes<T>(normed);
    const int left = left_ - run * kRun;
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < left) largest = max(largest, bits_as<uint32_t>(values.at[i]) & kFloatMagnitude);
    }
    const moe::Scale scale = moe::scale_for(largest_among<kLanesOfAScale>(largest), moe::Cast::fp8);
    Lanes<uint16_t, kCount / 2> pairs;
#pragma unroll
    for (int i = 0; i < kCount; i += 2)
      pairs.at[i / 2] = moe::round_pair(values.at[i] * scale.factor, values.at[i + 1] * scale.factor);
    store<uint8_t>(norm().normed, run, bits_as<std::conditional_t<kCount == 8, uint64_t, uint32_t>>(pairs),
                   evict_first());
    if (left <= 0 || lane() % kLanesOfAScale != 0) return;
    store_plain(norm().scales + size_t(row_) * norm().scales_of_a_row() +
                    (column_ + run * kRun) / moe::kValuesOfAScale,
                scale.scale);
  }

  const NormArguments& arguments_;
  int row_;
  int column_;  // of this lane's first value
  int runs_;
  int left_;  // from there to the end of the runs or of the row
};

// Each kernel comes for the three types, and for arrays that are aligned or not.
template <class Address>
EntryPoint<NormArguments> entry_point_of(const NormArguments& arguments, const Address& address) {
  const auto of_type = [&](auto value) {
    return arguments.is_aligned ? address(value, std::true_type{}) : address(value, std::false_type{});
  };
  const DataType type = arguments.signature.type;
  return EntryPoint<NormArguments>{type == DataType::bfloat16  ? of_type(BFloat16{})
                                   : type == DataType::float16 ? of_type(Float16{})
                                                               : of_type(float{})};
}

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
