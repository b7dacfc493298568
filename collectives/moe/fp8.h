// The scales of a cast to 8 bits, for host and device.
#pragma once

#include "collectives/fold.h"

namespace weft::moe {

inline constexpr int kValuesOfAScale = 128;

// The values are those of weft/moe.h.
enum class Cast : int { none, fp8, fp8_power_of_two };

struct Scale {
  float factor;  // for the values, before they are rounded
  float scale;   // that restores them
};

// `largest` is the bits of the greatest magnitude, among which a NaN's are the highest.
WEFT_HOST_DEVICE Scale scale_for(uint32_t largest, Cast cast) {
  constexpr float kMost = 448;
  constexpr uint32_t kFraction = 0x7fffff;
  if (largest >= kFloatInfinity) return {canonical_nan<float>(), canonical_nan<float>()};
  const float magnitude = bits_as<float>(largest) < 1e-4F ? 1e-4F : bits_as<float>(largest);
  if (cast == Cast::fp8) return {kMost / magnitude, magnitude / kMost};
  const auto scale = bits_as<float>((bits_as<uint32_t>(magnitude / kMost) + kFraction) & ~kFraction);
  return {1 / scale, scale};
}

// Two values as float8_e4m3, the first in the low byte.
WEFT_HOST_DEVICE uint16_t round_pair(float first, float second) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint16_t pair;  // as from_float rounds, saturates and gives NaN
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return static_cast<uint16_t>(Float8E4M3::from_float(first).bits | Float8E4M3::from_float(second).bits << 8);
#endif
}

}  // namespace weft::moe
