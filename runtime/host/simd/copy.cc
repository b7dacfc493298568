#include "runtime/host/simd/copy.h"

#include <algorithm>
#include <cstring>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/host/simd/copy.cc"
#include <hwy/foreach_target.h>  // includes this file once for each target
#include <hwy/highway.h>
#include "runtime/host/simd/lines-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {
namespace {

// The processor's own prefetcher is slow to start on a piece of a few KiB, and stops at each page.
constexpr size_t kPrefetchDistance = 1024;

// A core gets lines from several others at once a fifth faster than from one after the other.
constexpr size_t kPieceOfATurn = 512;

// Bytes [at, end) of a copy of `bytes`. With `TakesSource`, this core will be the next to write the source.
template <bool TakesSource>
HWY_INLINE void copy_lines(std::byte* to, const std::byte* from, size_t at, size_t end, size_t bytes,
                           bool stream) {
  end = std::min(end, bytes);
  if (at >= end) return;
  if (const size_t head = stream ? std::min(end - at, bytes_before_line(to + at)) : 0; head > 0) {
    std::memcpy(to + at, from + at, head);
    at += head;
  }
  for (; at + kLine <= end; at += kLine) {
    if (const size_t ahead = at + kPrefetchDistance; ahead < bytes) {
      TakesSource ? prefetch_to_write(from + ahead) : hwy::Prefetch(from + ahead);
      if (!stream) prefetch_to_write(to + ahead);
    }
    copy_line(to + at, from + at, stream);
  }
  if (at < end) std::memcpy(to + at, from + at, end - at);
}

}  // namespace

void copy_on_target(std::byte* to, const std::byte* from, size_t bytes, bool stream) {
  copy_lines<false>(to, from, 0, bytes, bytes, stream);
}

void empty_and_fill_on_target(std::span<const CellTurn> turns, bool stream) {
  size_t longest = 0;
  for (const CellTurn& turn : turns) longest = std::max({longest, turn.out.size(), turn.in.size()});
  for (size_t at = 0; at < std::min(longest, kPrefetchDistance); at += kLine) {
    for (const CellTurn& turn : turns) {
      if (at < turn.out.size()) prefetch_to_write(turn.cell + at);
    }
  }
  for (size_t at = 0; at < longest; at += kPieceOfATurn) {
    for (const auto& [cell, out, in] : turns) {
      const size_t shift = stream ? bytes_before_line(out.data()) : 0;  // so that pieces meet between lines
      const size_t begin = at == 0 ? 0 : at + shift;
      const size_t end = at + kPieceOfATurn + shift;
      copy_lines<true>(out.data(), cell, begin, end, out.size(), stream);
      copy_lines<false>(cell, in.data(), begin, end, in.size(), false);
    }
  }
}

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::host {

HWY_EXPORT(copy_on_target);
HWY_EXPORT(empty_and_fill_on_target);

void copy_to_shared(std::byte* to, const std::byte* from, size_t bytes) {
  HWY_DYNAMIC_DISPATCH(copy_on_target)(to, from, bytes, false);
}

void copy_streaming(std::byte* to, const std::byte* from, size_t bytes) {
  HWY_DYNAMIC_DISPATCH(copy_on_target)(to, from, bytes, true);
}

void finish_streaming() { hwy::FlushStream(); }

void empty_and_fill(std::span<const CellTurn> turns, bool stream) {
  HWY_DYNAMIC_DISPATCH(empty_and_fill_on_target)(turns, stream);
}

}  // namespace weft::host
#endif
