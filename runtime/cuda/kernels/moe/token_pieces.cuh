// What one warp of a dispatch does at a time: it reads a piece of a token once, casts it if it is to, and
// writes it to each of several places.
#pragma once

#include "runtime/cuda/kernels/moe/token_slices.cuh"

namespace weft::cuda {

using moe::Dispatch;
using moe::Field;

inline constexpr int kValuesOfALane = 8;
inline constexpr int kCastPasses = 4;
inline constexpr int kCastPiece = kCastPasses * kWarp * kValuesOfALane;

struct Piece {
  int field;
  int offset;
};

// With `casts`, the scales have no pieces of their own.
__device__ inline int piece_bytes(const Dispatch& dispatch, int field, bool casts) {
  return !casts || (field != Dispatch::kValues && field != Dispatch::kScales) ? kChunk
         : field == Dispatch::kValues                                         ? kCastPiece
                                                                              : 0;
}
__device__ inline int pieces_of(const Dispatch& dispatch, int field, bool casts) {
  const int size = piece_bytes(dispatch, field, casts);
  const unsigned bytes = dispatch.fields[field].bytes;
  return size == 0        ? 0
         : size == kChunk ? (bytes + kChunk - 1) / kChunk
                          : (bytes + kCastPiece - 1) / kCastPiece;
}
__device__ inline int count_pieces(const Dispatch& dispatch, int first_field, bool casts) {
  int pieces = 0;
  for (int field = first_field; field < dispatch.field_count; ++field)
    pieces += pieces_of(dispatch, field, casts);
  return pieces;
}
__device__ inline Piece find_piece(const Dispatch& dispatch, int field, int index, bool casts) {
#pragma unroll 1
  for (int pieces = 0; index >= (pieces = pieces_of(dispatch, field, casts)); ++field) index -= pieces;
  return {field, index * piece_bytes(dispatch, field, casts)};
}

// `for_each_target(visit)` gives the offsets from `to`.
template <class Unit, class ForEachTarget>
__device__ __forceinline__ void spread_units(std::byte* to, const std::byte* from, int bytes,
                                             Policies policies, const ForEachTarget& for_each_target) {
  constexpr int kStride = kWarp * sizeof(Unit);
#pragma unroll 1
  for (int first = 0; first < bytes; first += kStride * kLoadsInFlight) {
    const int at = first + lane() * sizeof(Unit);
    Unit values[kLoadsInFlight] = {};
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (at + i * kStride < bytes) values[i] = load_data<Unit>(from + at + i * kStride, policies.load);
    }
    for_each_target([&](size_t offset) {
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        if (at + i * kStride < bytes) store_data(to + offset + at + i * kStride, values[i], policies.store);
      }
    });
  }
}

// The rows that a field is copied to. Every offset from the first is as aligned as the pitch, up to 16 bytes.
struct Target {
  std::byte* first;
  size_t pitch;
};

template <class ForEachTarget>
__device__ __forceinline__ void spread(Target to, const std::byte* from, int offset, int field_bytes,
                                       Policies policies, const ForEachTarget& targets) {
  const int bytes = min(kChunk, field_bytes - offset);
  const uintptr_t bits =
      reinterpret_cast<uintptr_t>(to.first) | reinterpret_cast<uintptr_t>(from) | to.pitch | bytes;
  if (bits % 16 == 0) return spread_units<uint4>(to.first + offset, from + offset, bytes, policies, targets);
  if (bits % 4 == 0)
    return spread_units<uint32_t>(to.first + offset, from + offset, bytes, policies, targets);
  spread_units<uint8_t>(to.first + offset, from + offset, bytes, policies, targets);
}

template <class T>
__device__ __forceinline__ Lanes<T, kValuesOfALane> load_vectors(const std::byte* from) {
  Lanes<uint4, kValuesOfALane * sizeof(T) / sizeof(uint4)> raw;
#pragma unroll
  for (uint4& vector : raw.at)
    vector = load_data<uint4>(from + (&vector - raw.at) * sizeof vector, evict_first());
  return bits_as<Lanes<T, kValuesOfALane>>(raw);
}

// Zeros beyond the `count` that are left.
template <class T>
__device__ __noinline__ Lanes<T, kValuesOfALane> load_values(const std::byte* from, int count) {
  Lanes<T, kValuesOfALane> values{};
#pragma unroll
  for (int i = 0; i < kValuesOfALane; ++i) {
    if (i < count) values.at[i] = load_data<T>(from + i * sizeof(T), evict_first());
  }
  return values;
}

// Half a warp has the values of one scale.
template <class T, class ForEachRow>
__device__ __forceinline__ void cast_piece(const Dispatch& dispatch, Target values_to, Target scales_to,
                                           const std::byte* from, int offset, CachePolicy policy,
                                           const ForEachRow& for_each_row) {
  constexpr int kLanesOfAScale = moe::kValuesOfAScale / kValuesOfALane;
  const int hidden = dispatch.fields[Dispatch::kValues].bytes;
  const auto index_in = [&](int pass) { return offset + (pass * kWarp + lane()) * kValuesOfALane; };
  Lanes<T, kValuesOfALane> raw[kCastPasses] = {};
  if (is_aligned(from, sizeof(uint4)) && hidden % kValuesOfALane == 0) {
#pragma unroll
    for (int pass = 0; pass < kCastPasses; ++pass) {
      if (index_in(pass) < hidden) raw[pass] = load_vectors<T>(from + index_in(pass) * sizeof(T));
    }
  } else {
#pragma unroll
    for (int pass = 0; pass < kCastPasses; ++pass)
      raw[pass] = load_values<T>(from + index_in(pass) * sizeof(T), hidden - index_in(pass));
  }

  uint64_t packed[kCastPasses];
  float scales[kCastPasses];
#pragma unroll
  for (int pass = 0; pass < kCastPasses; ++pass) {
    const auto wide = widen_lanes<T>(raw[pass]);
    uint32_t largest = 0;
#pragma unroll
    for (const float value : wide.at) largest = max(largest, bits_as<uint32_t>(value) & kFloatMagnitude);
    const moe::Scale scale = moe::scale_for(largest_among<kLanesOfAScale>(largest), dispatch.cast);
    scales[pass] = scale.scale;
    packed[pass] = 0;
#pragma unroll
    for (int i = 0; i < kValuesOfALane; i += 2)
      packed[pass] |= uint64_t{moe::round_pair(wide.at[i] * scale.factor, wide.at[i + 1] * scale.factor)}
                      << 8 * i;
  }
  for_each_row([&](const auto& offset_of) {
    std::byte* const values_row = values_to.first + offset_of(Dispatch::kValues);
    std::byte* const scales_row = scales_to.first + offset_of(Dispatch::kScales);
#pragma unroll
    for (int pass = 0; pass < kCastPasses; ++pass) {
      const int index = index_in(pass);
      std::byte* const to = values_row + index;
      if (index + kValuesOfALane <= hidden && is_aligned(to, sizeof(uint64_t))) {
        store_data(to, packed[pass], policy);
      } else {
#pragma unroll 1
        for (int i = 0; i < min(kValuesOfALane, hidden - index); ++i)
          store_data(to + i, static_cast<uint8_t>(packed[pass] >> 8 * i), policy);
      }
      if (index < hidden && lane() % kLanesOfAScale == 0) {
        store_data(scales_row + index / moe::kValuesOfAScale * sizeof(float), scales[pass], policy);
      }
    }
  });
}

// From the caller's token. `target_of(field)` says where to, and `for_each_row(visit)` gives `visit` a
// function from a field to the row's offset.
template <class TargetOf, class ForEachRow>
__device__ __forceinline__ void pack_piece(const Dispatch& dispatch, int token, Piece piece,
                                           CachePolicy policy, const TargetOf& target_of,
                                           const ForEachRow& for_each_row) {
  const Field& field = dispatch.fields[piece.field];
  const std::byte* const from = field.in + token * field.in_pitch;
  const Target to = target_of(piece.field);
  if (dispatch.cast == moe::Cast::none || piece.field != Dispatch::kValues) {
    return spread(to, from, piece.offset, field.bytes, {evict_first(), policy}, [&](const auto& visit) {
      for_each_row([&](const auto& offset_of) { visit(offset_of(piece.field)); });
    });
  }
  const Target scales = target_of(Dispatch::kScales);
  if (dispatch.type == DataType::bfloat16)
    return cast_piece<BFloat16>(dispatch, to, scales, from, piece.offset, policy, for_each_row);
  if (dispatch.type == DataType::float16)
    return cast_piece<Float16>(dispatch, to, scales, from, piece.offset, policy, for_each_row);
  cast_piece<float>(dispatch, to, scales, from, piece.offset, policy, for_each_row);
}

}  // namespace weft::cuda
