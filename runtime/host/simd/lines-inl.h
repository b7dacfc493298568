// Moves whole cache lines. Highway includes this once for each target.
#if defined(WEFT_SIMD_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_SIMD_LINES_INL_H
#undef WEFT_SIMD_LINES_INL_H
#else
#define WEFT_SIMD_LINES_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "runtime/host/simd/prefetch.h"

HWY_BEFORE_NAMESPACE();
namespace weft::host::HWY_NAMESPACE {

// Only whole lines bypass the cache without being read first.
HWY_INLINE size_t bytes_before_line(const std::byte* address) {
  return -reinterpret_cast<uintptr_t>(address) % kLine;
}

// To stream, `to` must begin a line.
HWY_INLINE void copy_line(std::byte* to, const std::byte* from, bool stream = false) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<uint8_t> tag;
  for (size_t offset = 0; offset < kLine; offset += hn::Lanes(tag)) {
    const auto value = hn::LoadU(tag, reinterpret_cast<const uint8_t*>(from + offset));
    auto* const place = reinterpret_cast<uint8_t*>(to + offset);
    stream ? hn::Stream(value, tag, place) : hn::StoreU(value, tag, place);
  }
}

}  // namespace weft::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
