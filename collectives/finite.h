// Finds NaNs and infinities by their bits, on the host and on a GPU.
#pragma once

#include "collectives/collective.h"

namespace weft {

// A floating-point value is not finite if it has all of these bits. E4M3 has no infinity, and one NaN.
constexpr uint64_t not_finite_bits(DataType type) {
  switch (type) {
    case DataType::float16: return 0x7c00;
    case DataType::bfloat16: return 0x7f80;
    case DataType::float32: return 0x7f80'0000;
    case DataType::float8_e4m3: return 0x7f;
    case DataType::float8_e5m2: return 0x7c;
    default: return 0x7ff0'0000'0000'0000;
  }
}

constexpr bool reduces_floats(const Collective& collective) {
  return reduces(collective.kind) && is_floating(collective.type);
}

// Calls `visit` with the unsigned integer, as a value, that is `width` bytes wide.
template <class Visit>
WEFT_HOST_DEVICE auto with_word_of(size_t width, const Visit& visit) {
  return width == 1   ? visit(uint8_t{})
         : width == 2 ? visit(uint16_t{})
         : width == 4 ? visit(uint32_t{})
                      : visit(uint64_t{});
}

}  // namespace weft
