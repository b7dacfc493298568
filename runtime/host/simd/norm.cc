#include "runtime/host/simd/norm.h"

#include <bit>
#include <vector>

#include "runtime/host/simd/float_environment.h"
#include "runtime/host/simd/fold.h"
#include "runtime/host/simd/rows.h"

namespace weft::host {
namespace {

// Zeros pad the values to a power of two, and `room` is as long.
float sum_of_squares(std::span<const float> values, std::span<float> room) {
  size_t count = values.size() / 2;
  float* sums = room.data();
  for (size_t i = 0; i < count; ++i)
    sums[i] = values[2 * i] * values[2 * i] + values[2 * i + 1] * values[2 * i + 1];
  for (; count > 1; sums += count, count /= 2) {
    for (size_t i = 0; i < count / 2; ++i) sums[count + i] = sums[2 * i] + sums[2 * i + 1];
  }
  return *sums;
}

}  // namespace

void normalise(const Norm& norm, DataType type, const std::byte* sums) {
  if (norm.tokens == 0) return;
  const DefaultFloatEnvironment environment;
  const size_t hidden = norm.hidden;
  const size_t row_bytes = hidden * size_of(type);
  const size_t padded = std::bit_ceil(std::max<size_t>(hidden, 2));
  std::vector<float> values(padded);
  std::vector<float> room(padded);
  std::vector<float> weights(hidden);
  std::vector<std::byte> uncast(norm.scales != nullptr ? row_bytes : 0);
  convert(type, norm.weight, DataType::float32, weights.data(), hidden);
  for (size_t i = 0; norm.adds_one && i < hidden; ++i) weights[i] += 1;

  for (size_t token = 0; token < static_cast<size_t>(norm.tokens); ++token) {
    const size_t at = token * row_bytes;
    const std::byte* const terms[] = {sums + at, norm.residual != nullptr ? norm.residual + at : nullptr};
    fold({type, ReduceOp::sum, {terms, terms[1] != nullptr ? 2U : 1U}}, norm.new_residual + at, row_bytes);
    convert(type, norm.new_residual + at, DataType::float32, values.data(), hidden);
    const float inverse = norm.inverse_rms(sum_of_squares(values, room));
    for (size_t i = 0; i < hidden; ++i) values[i] = values[i] * inverse * weights[i];
    convert(DataType::float32, values.data(), type, uncast.empty() ? norm.normed + at : uncast.data(),
            hidden);
    if (uncast.empty()) continue;
    cast_to_fp8(type, uncast.data(), hidden, moe::Cast::fp8, norm.normed + token * hidden,
                norm.scales + token * norm.scales_of_a_row());
  }
}

}  // namespace weft::host
