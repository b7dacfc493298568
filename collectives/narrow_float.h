// A float of 8 or 16 bits. Both conversions are written with integer operations, so that they give the same
// bits everywhere; the constants also serve their SIMD twins.
#pragma once

#include <cstdint>
#include <cstring>

#include "collectives/host_device.h"

namespace weft {

template <class To, class From>
WEFT_HOST_DEVICE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

inline constexpr uint32_t kFloatInfinity = 0x7f800000;
inline constexpr uint32_t kFloatMagnitude = 0x7fffffff;

template <class Storage, int ExponentBits, bool HasInfinity>
struct NarrowFloat {
  using Bits = Storage;
  static constexpr int kWidth = 8 * sizeof(Bits);
  static constexpr int kMantissaBits = kWidth - 1 - ExponentBits;
  static constexpr int kDroppedBits = 23 - kMantissaBits;
  static constexpr uint32_t kRebias = (128U - (1U << (ExponentBits - 1))) << 23;

  // Magnitudes in the narrow format.
  static constexpr uint32_t kNan = (1U << (kWidth - 1)) - 1;
  static constexpr uint32_t kFirstSpecial = HasInfinity ? kNan >> kMantissaBits << kMantissaBits : kNan;
  static constexpr uint32_t kMaxFinite = kFirstSpecial - 1;
  // 8-bit floats saturate, as in NCCL and in the GPU's own conversions.
  static constexpr uint32_t kOverflow = kWidth == 8 ? kMaxFinite : kFirstSpecial;
  static constexpr uint32_t kInfinity = HasInfinity ? kFirstSpecial : kMaxFinite;

  // Magnitudes as float32 bits. Adding kDenormalMagic leaves a denormal's rounded mantissa in the low bits.
  static constexpr uint32_t kMinNormal = kRebias + (1U << 23);
  static constexpr uint32_t kDenormalMagic = kMinNormal + (uint32_t{kDroppedBits} << 23);
  static constexpr uint32_t kBelowHalfUlp = (1U << (kDroppedBits - 1)) - 1;

  Bits bits;

  WEFT_HOST_DEVICE float to_float() const {
    if constexpr (kRebias == 0) return bits_as<float>(uint32_t{bits} << kDroppedBits);
    const uint32_t magnitude = bits & kNan;
    uint32_t wide = (magnitude << kDroppedBits) + kRebias;
    if (magnitude >= kFirstSpecial) {
      wide |= kFloatInfinity;
    } else if (wide < kMinNormal) {
      wide = bits_as<uint32_t>(bits_as<float>(wide + (1U << 23)) - bits_as<float>(kMinNormal));
    }
    return bits_as<float>(wide | (uint32_t{bits} >> (kWidth - 1) << 31));
  }

  // Rounds to nearest, ties to even. Every NaN becomes kNan.
  static WEFT_HOST_DEVICE NarrowFloat from_float(float value) {
    const uint32_t wide = bits_as<uint32_t>(value) & kFloatMagnitude;
    if (wide > kFloatInfinity) return {static_cast<Bits>(kNan)};
    uint32_t magnitude = kInfinity;
    if (wide < kMinNormal) {
      magnitude = bits_as<uint32_t>(bits_as<float>(wide) + bits_as<float>(kDenormalMagic)) - kDenormalMagic;
    } else if (wide < kFloatInfinity) {
      magnitude = (wide - kRebias + kBelowHalfUlp + ((wide >> kDroppedBits) & 1)) >> kDroppedBits;
      if (magnitude > kOverflow) magnitude = kOverflow;
    }
    return {static_cast<Bits>(magnitude | (bits_as<uint32_t>(value) >> 31 << (kWidth - 1)))};
  }
};

using Float16 = NarrowFloat<uint16_t, 5, true>;
using BFloat16 = NarrowFloat<uint16_t, 8, true>;
using Float8E4M3 = NarrowFloat<uint8_t, 4, false>;
using Float8E5M2 = NarrowFloat<uint8_t, 5, true>;

}  // namespace weft
