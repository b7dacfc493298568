// The arithmetic on a token's row, with SIMD. The type is bfloat16, float16 or float32.
#pragma once

#include <span>

#include "collectives/moe/fp8.h"

namespace weft::host {

// The product is rounded to float32 before it is added.
void add_weighted(DataType type, const std::byte* row, float weight, std::span<float> sum);
void round_and_clear(DataType type, std::span<float> sum, std::byte* out);

void cast_to_fp8(DataType type, const std::byte* row, size_t count, moe::Cast cast, std::byte* out,
                 float* scales);

}  // namespace weft::host
