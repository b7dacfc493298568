#include "runtime/host/simd/copy.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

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

// A source that is not const is a cell, which this core will be the next to write. With `Refills`, `in` takes
// the place of what was copied.
template <bool Refills, class Byte>
HWY_INLINE void copy_lines(std::byte* to, Byte* from, const std::byte* in, size_t bytes, bool stream) {
  constexpr bool kFromCell = !std::is_const_v<Byte>;
  const auto copy_part_of_line = [&](size_t begin, size_t end) {
    if (begin == end) return;
    std::memcpy(to + begin, from + begin, end - begin);
    if constexpr (Refills) std::memcpy(from + begin, in + begin, end - begin);
  };
  size_t at = stream ? std::min(bytes, bytes_before_line(to)) : 0;
  for (size_t line = at; kFromCell && line < std::min(bytes, at + kPrefetchDistance); line += kLine)
    prefetch_to_write(from + line);
  copy_part_of_line(0, at);
  for (; at + kLine <= bytes; at += kLine) {
    if (const size_t ahead = at + kPrefetchDistance; ahead < bytes) {
      kFromCell ? prefetch_to_write(from + ahead) : hwy::Prefetch(from + ahead);
      if (!stream) prefetch_to_write(to + ahead);
      if constexpr (Refills) hwy::Prefetch(in + ahead);
    }
    copy_line(to + at, from + at, stream);
    if constexpr (Refills) copy_line(from + at, in + at);
  }
  copy_part_of_line(at, bytes);
}

}  // namespace

void copy_on_target(std::byte* to, const std::byte* from, size_t bytes, bool stream) {
  copy_lines<false>(to, from, nullptr, bytes, stream);
}

void empty_and_fill_on_target(std::byte* cell, std::span<std::byte> out, std::span<const std::byte> in,
                              bool stream) {
  const size_t both = std::min(out.size(), in.size());
  copy_lines<true>(out.data(), cell, in.data(), both, stream);
  copy_lines<false>(out.data() + both, cell + both, nullptr, out.size() - both, stream);
  copy_lines<false>(cell + both, in.data() + both, nullptr, in.size() - both, false);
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

void empty_and_fill(std::byte* cell, std::span<std::byte> out, std::span<const std::byte> in, bool stream) {
  HWY_DYNAMIC_DISPATCH(empty_and_fill_on_target)(cell, out, in, stream);
}

}  // namespace weft::host
#endif
