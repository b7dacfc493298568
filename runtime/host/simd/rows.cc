#include "runtime/host/simd/rows.h"

#include <algorithm>

#include "runtime/host/simd/float_environment.h"
#include "runtime/host/simd/fold.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/host/simd/rows.cc"
#include <hwy/foreach_target.h>  // includes this file once for each target
#include <hwy/highway.h>
#include "runtime/host/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {

template <class T>
void add_weighted_as(const std::byte* row, float weight, std::span<float> sum) {
  const Tag<T> tag;
  size_t index = 0;
  for (; index + hn::Lanes(tag) <= sum.size(); index += hn::Lanes(tag)) {
    const auto product = hn::Mul(load_widened<T>(row + index * sizeof(T)), hn::Set(tag, weight));
    hn::StoreU(hn::Add(hn::LoadU(tag, &sum[index]), product), tag, &sum[index]);
  }
  for (; index < sum.size(); ++index) sum[index] += widen(reinterpret_cast<const T*>(row)[index]) * weight;
}

void add_weighted_on_target(DataType type, const std::byte* row, float weight, std::span<float> sum) {
  if (type == DataType::bfloat16) return add_weighted_as<BFloat16>(row, weight, sum);
  if (type == DataType::float16) return add_weighted_as<Float16>(row, weight, sum);
  add_weighted_as<float>(row, weight, sum);
}

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::host {

HWY_EXPORT(add_weighted_on_target);

void add_weighted(DataType type, const std::byte* row, float weight, std::span<float> sum) {
  const DefaultFloatEnvironment environment;
  HWY_DYNAMIC_DISPATCH(add_weighted_on_target)(type, row, weight, sum);
}

void round_and_clear(DataType type, std::span<float> sum, std::byte* out) {
  convert(DataType::float32, sum.data(), type, out, sum.size());
  std::ranges::fill(sum, 0);
}

void cast_to_fp8(DataType type, const std::byte* row, size_t count, moe::Cast cast, std::byte* out,
                 float* scales) {
  const DefaultFloatEnvironment environment;
  for (size_t first = 0; first < count; first += moe::kValuesOfAScale) {
    const size_t values = std::min<size_t>(count - first, moe::kValuesOfAScale);
    std::array<uint32_t, moe::kValuesOfAScale> wide{};
    convert(type, row + first * size_of(type), DataType::float32, wide.data(), values);
    uint32_t largest = 0;
    for (const uint32_t bits : wide) largest = std::max(largest, bits & kFloatMagnitude);
    const moe::Scale scale = moe::scale_for(largest, cast);
    const double factor = scale.factor;
    const auto* const source = reinterpret_cast<const std::byte*>(wide.data());
    fold_into(DataType::float8_e4m3, {DataType::float32, ReduceOp::scaled_sum, {&source, 1}, &factor},
              out + first, values);
    *scales++ = scale.scale;
  }
}

}  // namespace weft::host
#endif
