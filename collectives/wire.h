// The int8 wire format, for host and device. docs/fused.md states it in words.
#pragma once

#include "collectives/fold.h"

namespace weft {

// A negative scale marks a block with a value that is not finite. There the outermost codes are infinities.
struct Int8Block {
  static constexpr int kValues = 32;
  static constexpr int kNan = -128;
  static constexpr int kOutermost = 127;

  // `largest` is the bits of the greatest finite magnitude.
  WEFT_HOST_DEVICE static float scale_for(uint32_t largest, bool is_finite) {
    constexpr float kMost = 2.679388e36F;  // above this, the outermost code would overflow
    const float scale = bits_as<float>(largest) / (is_finite ? kOutermost : kOutermost - 1);
    const float capped = scale < kMost ? scale : kMost;
    return is_finite ? capped : -capped;
  }
  WEFT_HOST_DEVICE static bool is_marked(float scale) { return bits_as<uint32_t>(scale) > kFloatMagnitude; }

  WEFT_HOST_DEVICE static int8_t encode(float value, float scale) {
    const uint32_t magnitude = bits_as<uint32_t>(value) & kFloatMagnitude;
    if (magnitude > kFloatInfinity) return kNan;
    if (magnitude == kFloatInfinity) return static_cast<int8_t>(value > 0 ? kOutermost : -kOutermost);
    if (scale == 0) return 0;
    const float most = is_marked(scale) ? kOutermost - 1 : kOutermost;
    const float steps = rintf(value / fabsf(scale));
    return static_cast<int8_t>(steps > most ? most : steps < -most ? -most : steps);
  }

  WEFT_HOST_DEVICE static float decode(int8_t code, float scale) {
    if (is_marked(scale) && code == kNan) return canonical_nan<float>();
    const bool is_infinite = is_marked(scale) && (code == kOutermost || code == -kOutermost);
    return static_cast<float>(code) * (is_infinite ? bits_as<float>(kFloatInfinity) : fabsf(scale));
  }

  float scale;
  int8_t codes[kValues];
};

// What error feedback keeps of a value that was sent as another.
WEFT_HOST_DEVICE float rounding_error(float value, float sent) {
  const float error = value - sent;
  return (bits_as<uint32_t>(error) & kFloatMagnitude) < kFloatInfinity ? error : 0;
}

// Whether a call can have a wire format or a wider output.
constexpr bool can_convert(const Collective& call) {
  return reduces(call.kind) && !has_root(call.kind) && is_floating(call.type) &&
         call.type != DataType::float64 &&
         (call.op == ReduceOp::sum || call.op == ReduceOp::average || call.op == ReduceOp::scaled_sum);
}

// How the values of a buffer or a message are stored.
struct Format {
  constexpr size_t bytes(size_t count) const {
    return is_int8 ? (count + Int8Block::kValues - 1) / Int8Block::kValues * sizeof(Int8Block)
                   : count * size_of(type);
  }
  friend constexpr bool operator==(Format, Format) = default;

  DataType type = DataType::float32;
  bool is_int8 = false;  // blocks of it, in place of the type
};

}  // namespace weft
