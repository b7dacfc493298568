#include "runtime/host/simd/fold.h"

#include <algorithm>
#include <cstring>

#include "runtime/host/simd/float_environment.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/host/simd/fold.cc"
#include <hwy/foreach_target.h>  // includes this file once for each target
#include <hwy/highway.h>
#include "runtime/host/simd/lanes-inl.h"
#include "runtime/host/simd/lines-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {
namespace {

constexpr int kGroup = 8;  // sources folded in registers

// The processor's own prefetcher keeps up with fewer sources than this, and short pieces then only cost time.
constexpr size_t kManySources = 4;
constexpr size_t kShortPiece = 256;
constexpr size_t kLongPiece = 1024;

// weft::fold_subtree again: a function that passes vectors must itself be compiled for the target. The tests
// on `ranks` go the same way for a whole call, so they cost next to nothing.
template <class T, ReduceOp Op, Elements Which, int Width>
HWY_INLINE Vector<T> fold_group(const FoldInputs& inputs, int first, int ranks, size_t offset) {
  if constexpr (Width == 1) {
    const Vector<T> value = load_widened<T, Which>(inputs.sources[first] + offset);
    if constexpr (Op != ReduceOp::scaled_sum) return value;
    const auto factor = factor_as<Accumulator<T>>(inputs.factors[first]);
    return combine_lanes<ReduceOp::product>(value, hn::Set(Tag<T>(), factor));
  } else {
    const Vector<T> left = fold_group<T, Op, Which, Width / 2>(inputs, first, ranks, offset);
    if (first + Width / 2 >= ranks) return left;
    return combine_lanes<Op>(left,
                             fold_group<T, Op, Which, Width / 2>(inputs, first + Width / 2, ranks, offset));
  }
}

// weft::fold_tree, with whole groups as its leaves.
template <class T, ReduceOp Op, Elements Which>
HWY_INLINE Vector<T> fold_vector(const FoldInputs& inputs, int ranks, size_t offset) {
  Vector<T> unfinished[32];
  int depth = 0;
  for (int group = 0;; ++group) {
    Vector<T> node = fold_group<T, Op, Which, kGroup>(inputs, group * kGroup, ranks, offset);
    if ((group + 1) * kGroup >= ranks) {
      while (depth > 0) node = combine_lanes<Op>(unfinished[--depth], node);
      return node;
    }
    for (int carry = group; carry & 1; carry >>= 1) node = combine_lanes<Op>(unfinished[--depth], node);
    unfinished[depth++] = node;
  }
}

template <class T, ReduceOp Op, Elements Which = Elements::next>
HWY_INLINE Vector<T> result_at(const FoldInputs& inputs, int ranks, size_t offset) {
  const Vector<T> result = fold_vector<T, Op, Which>(inputs, ranks, offset);
  if constexpr (Op == ReduceOp::sum && std::is_floating_point_v<Accumulator<T>>) {
    if (inputs.op == ReduceOp::average)
      return hn::Div(result, hn::Set(Tag<T>(), static_cast<Accumulator<T>>(inputs.divisor)));
  }
  return result;
}

template <class T, ReduceOp Op>
Accumulator<T> fold_element(const FoldInputs& inputs, int ranks, size_t offset) {
  using A = Accumulator<T>;
  const auto leaf = [&](int rank) {
    T value;
    std::memcpy(&value, inputs.sources[rank] + offset, sizeof value);
    if constexpr (Op != ReduceOp::scaled_sum) return widen(value);
    return combine<ReduceOp::product>(widen(value), factor_as<A>(inputs.factors[rank]));
  };
  const A result = fold_tree(ranks, leaf, [](A a, A b) { return combine<Op>(a, b); });
  return std::is_floating_point_v<A> && inputs.op == ReduceOp::average ? divide(result, inputs.divisor)
                                                                       : result;
}

template <class T>
HWY_INLINE void store_element(Accumulator<T> value, std::byte* to) {
  const T narrowed = narrow<T>(value);
  std::memcpy(to, &narrowed, sizeof narrowed);
}

// Bytes [first, last) of the sources go to the start of `out`.
struct Piece {
  size_t first;
  size_t last;
  std::byte* out;
  bool stays_wide;
};

template <class T, ReduceOp Op>
HWY_INLINE void fold_ranks(const FoldInputs& inputs, int ranks, const Piece& piece) {
  using A = Accumulator<T>;
  const bool stays_wide = kIsNarrowFloat<T> && piece.stays_wide;
  const size_t out_size = stays_wide ? sizeof(A) : sizeof(T);
  const size_t lanes = hn::Lanes(Tag<T>());
  std::byte* out = piece.out;
  size_t offset = piece.first;
  if constexpr (std::is_same_v<T, BFloat16> && (Op == ReduceOp::sum || Op == ReduceOp::scaled_sum)) {
    for (const size_t step = lanes * sizeof(A); !stays_wide && offset + step <= piece.last;
         offset += step, out += step) {
      store_bfloat_pairs(result_at<T, Op, Elements::even>(inputs, ranks, offset),
                         result_at<T, Op, Elements::odd>(inputs, ranks, offset), out);
    }
  }
  for (; offset + lanes * sizeof(T) <= piece.last; offset += lanes * sizeof(T), out += lanes * out_size) {
    const Vector<T> result = result_at<T, Op>(inputs, ranks, offset);
    stays_wide ? store_narrowed<A>(result, out) : store_narrowed<T>(result, out);
  }
  for (; offset < piece.last; offset += sizeof(T), out += out_size) {
    const A result = fold_element<T, Op>(inputs, ranks, offset);
    stays_wide ? store_element<A>(result, out) : store_element<T>(result, out);
  }
}

template <class T, ReduceOp Op>
HWY_NOINLINE void fold_as(const FoldInputs inputs, const Piece piece) {
  // A step of a ring or a tree sums two, and would spend longer on the tests of `ranks` than on the sums.
  if constexpr (Op == ReduceOp::sum) {
    if (inputs.sources.size() == 2 && inputs.op == ReduceOp::sum) {
      const std::array pair{inputs.sources[0], inputs.sources[1]};
      return fold_ranks<T, Op>({.type = inputs.type, .op = ReduceOp::sum, .sources = pair}, 2, piece);
    }
  }
  fold_ranks<T, Op>(inputs, static_cast<int>(inputs.sources.size()), piece);
}

template <class T>
void narrow_all(const float* from, size_t count, std::byte* out) {
  const size_t lanes = hn::Lanes(Tag<T>());
  size_t index = 0;
  for (; index + lanes <= count; index += lanes)
    store_narrowed<T>(hn::LoadU(Tag<T>(), from + index), out + index * sizeof(T));
  for (; index < count; ++index) store_element<T>(from[index], out + index * sizeof(T));
}

// No target divides integer lanes.
template <class T>
void divide_integers(std::byte* sums, size_t bytes, int ranks) {
  T* const values = reinterpret_cast<T*>(sums);
  for (size_t i = 0; i < bytes / sizeof(T); ++i) values[i] = divide(values[i], ranks);
}

template <class T>
void fold_type(const FoldInputs& inputs, const Piece& piece) {
  // Only comparisons see the sign of a wrapping integer, and bitwise operators not even its width.
  using Wrapping =
      typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  switch (inputs.op) {
    case ReduceOp::sum: return fold_as<Wrapping, ReduceOp::sum>(inputs, piece);
    case ReduceOp::scaled_sum: return fold_as<Wrapping, ReduceOp::scaled_sum>(inputs, piece);
    case ReduceOp::product: return fold_as<Wrapping, ReduceOp::product>(inputs, piece);
    case ReduceOp::min: return fold_as<T, ReduceOp::min>(inputs, piece);
    case ReduceOp::max: return fold_as<T, ReduceOp::max>(inputs, piece);
    case ReduceOp::bit_and: return fold_as<uint8_t, ReduceOp::bit_and>(inputs, piece);
    case ReduceOp::bit_or: return fold_as<uint8_t, ReduceOp::bit_or>(inputs, piece);
    case ReduceOp::bit_xor: return fold_as<uint8_t, ReduceOp::bit_xor>(inputs, piece);
    case ReduceOp::average:
      fold_as<Wrapping, ReduceOp::sum>(inputs, piece);
      if constexpr (std::is_integral_v<T>)
        divide_integers<T>(piece.out, piece.last - piece.first, inputs.divisor);
  }
}

// Through L1, in place of a fold for each pair of types.
template <class T>
void fold_and_narrow(const FoldInputs& inputs, std::byte* out, size_t count) {
  constexpr size_t kAtOnce = 1024;
  float sums[kAtOnce];
  for (size_t first = 0; first < count; first += kAtOnce) {
    const size_t last = std::min(count, first + kAtOnce);
    fold_type<float>(
        inputs, {first * sizeof(float), last * sizeof(float), reinterpret_cast<std::byte*>(sums), false});
    narrow_all<T>(sums, last - first, out + first * sizeof(T));
  }
}

HWY_INLINE void spread_to(std::byte* to, const std::byte* result, size_t bytes, bool stream) {
  if (bytes % kLine != 0) {
    std::memcpy(to, result, bytes);
  } else if (stream && bytes_before_line(to) == 0) {
    for (size_t at = 0; at < bytes; at += kLine) copy_line(to + at, result + at, true);
  } else {
    for (size_t at = 0; at < bytes; at += kLine) copy_line(to + at, result + at);
  }
}

// A few lines at a time, through L1, so that loads and stores are always in flight together. The first piece
// has `head` bytes, if that is not 0.
template <class Prefetch, class Store>
HWY_INLINE void fold_in_pieces(const FoldInputs& inputs, size_t bytes, size_t head, const Prefetch& prefetch,
                               const Store& store) {
  const auto fold_piece =
      visit_type(inputs.type, []<class T>(std::type_identity<T>) { return &fold_type<T>; });
  const size_t ranks = inputs.sources.size();
  const bool prefetches = ranks >= kManySources;
  alignas(kLine) std::byte result[kLongPiece];
  for (size_t first = 0, fetched = 0; first < bytes;) {
    const size_t last =
        std::min(bytes, first < head ? head : first + (prefetches ? kShortPiece : kLongPiece));
    for (; prefetches && fetched < std::min(bytes, last + kShortPiece); fetched += kLine) {
      for (size_t rank = 0; rank < ranks; ++rank) prefetch(rank, fetched);
    }
    fold_piece(inputs, {first, last, result, false});
    store(first, result, last - first);
    first = last;
  }
}

}  // namespace

void fold_to_each_on_target(const FoldInputs& inputs, std::byte* const* outputs, size_t bytes, bool stream) {
  const size_t ranks = inputs.sources.size();
  // Lines that are in the cache, for having been read, are slow to stream to.
  const auto is_fresh = [&](size_t rank) { return outputs[rank] != inputs.sources[rank]; };
  size_t head = 0;
  for (size_t rank = 0; stream && rank < ranks; ++rank) {
    if (is_fresh(rank)) head = bytes_before_line(outputs[rank]);
  }
  fold_in_pieces(
      inputs, bytes, head,
      [&](size_t rank, size_t at) HWY_ATTR {
        const std::byte* const line = inputs.sources[rank] + at;
        is_fresh(rank) ? hwy::Prefetch(line) : prefetch_to_write(line);
      },
      [&](size_t at, const std::byte* result, size_t piece) HWY_ATTR {
        for (size_t rank = 0; rank < ranks; ++rank)
          spread_to(outputs[rank] + at, result, piece, stream && is_fresh(rank));
      });
}

void fold_and_refill_on_target(const FoldInputs& inputs, std::span<std::byte> out, const CellTurn* turns,
                               bool stream) {
  fold_in_pieces(
      inputs, out.size(), stream ? bytes_before_line(out.data()) : 0,
      [&](size_t rank, size_t at) HWY_ATTR {
        const std::byte* const line = inputs.sources[rank] + at;
        turns[rank].cell == nullptr ? hwy::Prefetch(line) : prefetch_to_write(line);
        if (at < turns[rank].in.size()) hwy::Prefetch(turns[rank].in.data() + at);
      },
      [&](size_t at, const std::byte* result, size_t piece) HWY_ATTR {
        spread_to(out.data() + at, result, piece, stream);
        for (const auto& [cell, unused, in] : std::span(turns, inputs.sources.size())) {
          if (at < in.size()) spread_to(cell + at, in.data() + at, std::min(piece, in.size() - at), false);
        }
      });
}

void fold_on_target(const FoldInputs& inputs, DataType out_type, std::byte* out, size_t bytes) {
  const bool narrows = size_of(out_type) < size_of(inputs.type);
  visit_type(narrows ? out_type : inputs.type, [&]<class T>(std::type_identity<T>) {
    if constexpr (kIsNarrowFloat<T>) {
      if (narrows) return fold_and_narrow<T>(inputs, out, bytes / sizeof(float));
    }
    fold_type<T>(inputs, {0, bytes, out, out_type != inputs.type});
  });
}

const char* name_of_target() { return hwy::TargetName(HWY_TARGET); }

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::host {

HWY_EXPORT(fold_on_target);
HWY_EXPORT(fold_to_each_on_target);
HWY_EXPORT(fold_and_refill_on_target);
HWY_EXPORT(name_of_target);

namespace {

FoldInputs with_divisor(FoldInputs inputs) {
  if (inputs.divisor == 0) inputs.divisor = static_cast<int>(inputs.sources.size());
  return inputs;
}

void dispatch_fold(const FoldInputs& inputs, DataType out_type, std::byte* out, size_t bytes) {
  const DefaultFloatEnvironment environment;
  HWY_DYNAMIC_DISPATCH(fold_on_target)(with_divisor(inputs), out_type, out, bytes);
}

}  // namespace

void fold(const FoldInputs& inputs, std::byte* out, size_t bytes) {
  dispatch_fold(inputs, inputs.type, out, bytes);
}

void fold_into(DataType out_type, const FoldInputs& inputs, std::byte* out, size_t count) {
  dispatch_fold(inputs, out_type, out, count * size_of(inputs.type));
}

void fold_to_each(const FoldInputs& inputs, std::byte* const* outputs, size_t bytes, bool stream) {
  const DefaultFloatEnvironment environment;
  HWY_DYNAMIC_DISPATCH(fold_to_each_on_target)(with_divisor(inputs), outputs, bytes, stream);
}

void fold_and_refill(const FoldInputs& inputs, std::span<std::byte> out, const CellTurn* turns, bool stream) {
  const DefaultFloatEnvironment environment;
  HWY_DYNAMIC_DISPATCH(fold_and_refill_on_target)(with_divisor(inputs), out, turns, stream);
}

const char* simd_target_name() { return HWY_DYNAMIC_DISPATCH(name_of_target)(); }

}  // namespace weft::host
#endif
