#include "runtime/host/simd/wire.h"

#include <algorithm>
#include <span>

#include "runtime/host/simd/float_environment.h"
#include "runtime/host/simd/fold.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/host/simd/wire.cc"
#include <hwy/foreach_target.h>  // includes this file once for each target
#include <hwy/highway.h>
#include "runtime/host/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {

constexpr size_t kValues = Int8Block::kValues;
using Codes = hn::Rebind<int8_t, Tag<float>>;

// For what the vectors leave: values that are not finite, and scales that are denormal or zero.
void encode_rare_block(const float* values, Int8Block& block) {
  uint32_t largest = 0;
  bool is_finite = true;
  for (const float value : std::span(values, kValues)) {
    is_finite &= std::isfinite(value);
    if (std::isfinite(value)) largest = std::max(largest, bits_as<uint32_t>(value) & kFloatMagnitude);
  }
  block.scale = Int8Block::scale_for(largest, is_finite);
  for (size_t i = 0; i < kValues; ++i) block.codes[i] = Int8Block::encode(values[i], block.scale);
}

void encode_on_target(const float* values, std::span<Int8Block> blocks) {
  const Tag<float> tag;
  for (Int8Block& block : blocks) {
    auto most = splat(0);
    for (size_t i = 0; i < kValues; i += hn::Lanes(tag))
      most = hn::Max(most, hn::And(as_bits(hn::LoadU(tag, values + i)), splat(kFloatMagnitude)));
    const auto largest = static_cast<uint32_t>(hn::GetLane(hn::MaxOfLanes(Tag<int32_t>(), most)));
    block.scale = Int8Block::scale_for(largest, true);
    if (largest >= kFloatInfinity || !std::isnormal(block.scale)) {
      encode_rare_block(values, block);
    } else {
      for (size_t i = 0; i < kValues; i += hn::Lanes(tag)) {
        const auto steps = hn::NearestInt(hn::Div(hn::LoadU(tag, values + i), hn::Set(tag, block.scale)));
        hn::StoreU(hn::DemoteTo(Codes(), steps), Codes(), block.codes + i);
      }
    }
    values += kValues;
  }
}

void decode_on_target(std::span<const Int8Block> blocks, float* values) {
  const Tag<float> tag;
  for (const Int8Block& block : blocks) {
    if (Int8Block::is_marked(block.scale)) {
      for (size_t i = 0; i < kValues; ++i) values[i] = Int8Block::decode(block.codes[i], block.scale);
    } else {
      for (size_t i = 0; i < kValues; i += hn::Lanes(tag)) {
        const auto steps =
            hn::ConvertTo(tag, hn::PromoteTo(Tag<int32_t>(), hn::LoadU(Codes(), block.codes + i)));
        hn::StoreU(hn::Mul(steps, hn::Set(tag, block.scale)), tag, values + i);
      }
    }
    values += kValues;
  }
}

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::host {

HWY_EXPORT(encode_on_target);
HWY_EXPORT(decode_on_target);

namespace {

constexpr size_t kPiece = 1024;  // a few of these stay in L1

size_t blocks_of(size_t count) { return Format{.is_int8 = true}.bytes(count) / sizeof(Int8Block); }

// Returns where the values are: in `room`, unless they are float32 already.
const float* read_values(Format format, const std::byte* from, size_t count, float* room) {
  if (format == Format{}) return reinterpret_cast<const float*>(from);
  if (!format.is_int8) return convert(format.type, from, DataType::float32, room, count), room;
  HWY_DYNAMIC_DISPATCH(decode_on_target)({reinterpret_cast<const Int8Block*>(from), blocks_of(count)}, room);
  return room;
}

void write_values(Format format, float* values, size_t count, std::byte* to) {
  if (!format.is_int8) return convert(DataType::float32, values, format.type, to, count);
  std::fill(values + count, values + blocks_of(count) * Int8Block::kValues, 0);
  HWY_DYNAMIC_DISPATCH(encode_on_target)(values, {reinterpret_cast<Int8Block*>(to), blocks_of(count)});
}

}  // namespace

void WireFold::finish(int divisor, float* feedback, Format format, std::byte* out, size_t count) {
  const DefaultFloatEnvironment environment;
  values_.resize((sources_.size() + 1) * kPiece);
  float* const sum = &values_[sources_.size() * kPiece];
  factors_.clear();
  for (const Source& source : sources_) factors_.push_back(source.factor);
  const bool is_scaled = std::ranges::any_of(factors_, [](double factor) { return factor != 1; });
  const ReduceOp op = is_scaled ? ReduceOp::scaled_sum : divisor != 1 ? ReduceOp::average : ReduceOp::sum;

  for (size_t first = 0; first < count; first += kPiece) {
    const size_t length = std::min(kPiece, count - first);
    pieces_.clear();
    for (const Source& source : sources_) {
      pieces_.push_back(reinterpret_cast<const std::byte*>(
          read_values(source.format, source.data + source.format.bytes(first), length,
                      &values_[pieces_.size() * kPiece])));
    }
    fold({DataType::float32, op, pieces_, factors_.data(), divisor}, reinterpret_cast<std::byte*>(sum),
         length * sizeof(float));
    for (size_t i = 0; feedback != nullptr && i < length; ++i) sum[i] += feedback[first + i];
    write_values(format, sum, length, out + format.bytes(first));
    if (feedback == nullptr) continue;
    const float* const sent = read_values(format, out + format.bytes(first), length, values_.data());
    for (size_t i = 0; i < length; ++i) feedback[first + i] = rounding_error(sum[i], sent[i]);
  }
  sources_.clear();
}

}  // namespace weft::host
#endif
