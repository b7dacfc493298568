// The conversions and operators of collectives/fold.h, on Highway vectors. Compiled once for each target.
#if defined(WEFT_SIMD_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_SIMD_LANES_INL_H
#undef WEFT_SIMD_LANES_INL_H
#else
#define WEFT_SIMD_LANES_INL_H
#endif

#include <hwy/highway.h>

#include "collectives/fold.h"

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<Accumulator<T>>;
template <class T>
using Vector = hn::Vec<Tag<T>>;

// Elsewhere, Highway 1.0 emulates float16: it truncates, and knows no infinity.
template <class T>
inline constexpr bool kConvertsInHardware =
    std::is_same_v<T, Float16> && HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// The bits of floats in signed lanes: every target can compare those, and magnitudes are never negative.
HWY_INLINE Vector<int32_t> splat(uint32_t bits) {
  return hn::Set(Tag<int32_t>(), static_cast<int32_t>(bits));
}
HWY_INLINE Vector<float> as_float(Vector<int32_t> bits) { return hn::BitCast(Tag<float>(), bits); }
HWY_INLINE Vector<int32_t> as_bits(Vector<float> value) { return hn::BitCast(Tag<int32_t>(), value); }

template <class T>
HWY_INLINE Vector<float> to_float(Vector<int32_t> narrow) {
  if constexpr (T::kRebias == 0) return as_float(hn::ShiftLeft<T::kDroppedBits>(narrow));
  const auto magnitude = hn::And(narrow, splat(T::kNan));
  const auto normal = hn::Add(hn::ShiftLeft<T::kDroppedBits>(magnitude), splat(T::kRebias));
  const auto denormal = hn::Sub(as_float(hn::Add(normal, splat(1U << 23))), as_float(splat(T::kMinNormal)));
  auto wide = hn::IfThenElse(hn::Lt(normal, splat(T::kMinNormal)), as_bits(denormal), normal);
  wide = hn::Or(wide, hn::IfThenElseZero(hn::Gt(magnitude, splat(T::kMaxFinite)), splat(kFloatInfinity)));
  return as_float(hn::Or(wide, hn::ShiftLeft<32 - T::kWidth>(hn::Xor(narrow, magnitude))));
}

template <class T>
HWY_INLINE Vector<int32_t> from_float(Vector<float> value) {
  const auto wide = hn::And(as_bits(value), splat(kFloatMagnitude));
  const auto odd = hn::And(hn::ShiftRight<T::kDroppedBits>(wide), splat(1));
  auto magnitude = hn::ShiftRight<T::kDroppedBits>(
      hn::Add(hn::Min(wide, splat(kFloatInfinity)), hn::Add(splat(T::kBelowHalfUlp - T::kRebias), odd)));
  if constexpr (T::kRebias != 0) {  // bfloat16 has float32's exponents, so the carry above does it all
    const auto magic = splat(T::kDenormalMagic);
    const auto denormal = hn::Sub(as_bits(hn::Add(as_float(wide), as_float(magic))), magic);
    magnitude =
        hn::IfThenElse(hn::Lt(wide, splat(T::kMinNormal)), denormal, hn::Min(magnitude, splat(T::kOverflow)));
    magnitude = hn::IfThenElse(hn::Eq(wide, splat(kFloatInfinity)), splat(T::kInfinity), magnitude);
  }
  const auto sign = hn::And(hn::ShiftRight<32 - T::kWidth>(as_bits(value)), splat(T::kNan + 1));
  return hn::IfThenElse(hn::Gt(wide, splat(kFloatInfinity)), splat(T::kNan), hn::Or(magnitude, sign));
}

// Of a whole vector of bfloat16s, the even and the odd ones each widen in one instruction, with no shuffle.
enum class Elements { next, even, odd };

template <class T, Elements Which = Elements::next>
HWY_INLINE Vector<T> load_widened(const std::byte* from) {
  if constexpr (Which != Elements::next) {
    const auto pairs = hn::LoadU(Tag<int32_t>(), reinterpret_cast<const int32_t*>(from));
    return as_float(Which == Elements::even ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, splat(0xffff0000)));
  } else if constexpr (kConvertsInHardware<T>) {
    const hn::Rebind<hwy::float16_t, Tag<T>> half;
    return hn::PromoteTo(Tag<T>(), hn::LoadU(half, reinterpret_cast<const hwy::float16_t*>(from)));
  } else if constexpr (kIsNarrowFloat<T>) {
    using Bits = typename T::Bits;
    const auto bits = hn::LoadU(hn::Rebind<Bits, Tag<T>>(), reinterpret_cast<const Bits*>(from));
    return to_float<T>(hn::PromoteTo(Tag<int32_t>(), bits));
  } else {
    return hn::LoadU(Tag<T>(), reinterpret_cast<const T*>(from));
  }
}

template <class T>
HWY_INLINE void store_narrowed(Vector<T> value, std::byte* to) {
  using A = Accumulator<T>;
  if constexpr (kIsNarrowFloat<T> && !kConvertsInHardware<T>) {
    const hn::Rebind<typename T::Bits, Tag<T>> bits;
    hn::StoreU(hn::DemoteTo(bits, from_float<T>(value)), bits, reinterpret_cast<typename T::Bits*>(to));
  } else {
    if constexpr (std::is_floating_point_v<A>) {
      value = hn::IfThenElse(hn::Eq(value, value), value, hn::Set(Tag<T>(), canonical_nan<A>()));
    }
    if constexpr (kConvertsInHardware<T>) {
      const hn::Rebind<hwy::float16_t, Tag<T>> half;
      hn::StoreU(hn::DemoteTo(half, value), half, reinterpret_cast<hwy::float16_t*>(to));
    } else {
      hn::StoreU(value, Tag<T>(), reinterpret_cast<T*>(to));
    }
  }
}

HWY_INLINE void store_bfloat_pairs(Vector<float> even, Vector<float> odd, std::byte* to) {
  const Tag<uint32_t> tag;
  const auto rounded = [&](Vector<float> value) HWY_ATTR {
    const auto bits = as_bits(value);
    const auto bias = hn::Add(splat(BFloat16::kBelowHalfUlp), hn::And(hn::ShiftRight<16>(bits), splat(1)));
    const auto nan = as_float(splat(uint32_t{BFloat16::kNan} << 16));
    return hn::BitCast(tag, hn::IfThenElse(hn::Eq(value, value), as_float(hn::Add(bits, bias)), nan));
  };
  hn::StoreU(hn::Or(hn::ShiftRight<16>(rounded(even)), hn::And(rounded(odd), hn::Set(tag, 0xffff0000))), tag,
             reinterpret_cast<uint32_t*>(to));
}

template <class V>
HWY_INLINE V minimum_lanes(V a, V b) {
  return hn::IfThenElse(hn::Lt(a, b), a, hn::IfThenElse(hn::Lt(b, a), b, hn::Or(a, b)));
}

// x86 has no byte multiply: even and odd bytes go through 16-bit lanes.
template <class V>
HWY_INLINE V multiply_bytes(V a, V b) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(hn::DFromV<V>(), combine<ReduceOp::product>(hn::GetLane(a), hn::GetLane(b)));
#else
  const hn::ScalableTag<uint16_t> pairs;
  const auto x = hn::BitCast(pairs, a);
  const auto y = hn::BitCast(pairs, b);
  const auto even = hn::And(hn::Mul(x, y), hn::Set(pairs, 0xff));
  const auto odd = hn::ShiftLeft<8>(hn::Mul(hn::ShiftRight<8>(x), hn::ShiftRight<8>(y)));
  return hn::BitCast(hn::DFromV<V>(), hn::Or(even, odd));
#endif
}

template <ReduceOp Op, class V>
HWY_INLINE V combine_lanes(V a, V b) {
  using A = hn::TFromV<V>;
  constexpr bool kFloat = std::is_floating_point_v<A>;
  // clang-format off
  if constexpr (Op == ReduceOp::min && kFloat) return minimum_lanes(a, b);
  else if constexpr (Op == ReduceOp::max && kFloat) return hn::Neg(minimum_lanes(hn::Neg(a), hn::Neg(b)));
  else if constexpr (Op == ReduceOp::min) return hn::Min(a, b);
  else if constexpr (Op == ReduceOp::max) return hn::Max(a, b);
  else if constexpr (Op == ReduceOp::product && sizeof(A) == 1) return multiply_bytes(a, b);
  else if constexpr (Op == ReduceOp::product) return hn::Mul(a, b);
  else if constexpr (Op == ReduceOp::bit_and) return hn::And(a, b);
  else if constexpr (Op == ReduceOp::bit_or) return hn::Or(a, b);
  else if constexpr (Op == ReduceOp::bit_xor) return hn::Xor(a, b);
  else return hn::Add(a, b);
  // clang-format on
}

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
