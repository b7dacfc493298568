// Copies on host memory, with SIMD.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

namespace weft::host {

// Up to 64 bytes, without a call.
inline void copy_short(std::byte* to, const std::byte* from, size_t bytes) {
  const auto both_ends = [&]<size_t Width>() {
    std::memcpy(to, from, Width);
    std::memcpy(to + bytes - Width, from + bytes - Width, Width);
  };
  if (bytes > 32) return both_ends.operator()<32>();
  if (bytes >= 16) return both_ends.operator()<16>();
  if (bytes >= 8) return both_ends.operator()<8>();
  if (bytes >= 4) return both_ends.operator()<4>();
  if (bytes >= 2) return both_ends.operator()<2>();
  if (bytes == 1) *to = *from;
}

// For a destination that other cores have read.
void copy_to_shared(std::byte* to, const std::byte* from, size_t bytes);

// Copies past the caches, for outputs too large to stay in them. Call finish_streaming() before another
// thread may read the destination.
void copy_streaming(std::byte* to, const std::byte* from, size_t bytes);
void finish_streaming();

// To a call's output, unless it is there already.
inline void copy_out(std::byte* to, const std::byte* from, size_t bytes, bool stream) {
  if (from != to && bytes > 0) stream ? copy_streaming(to, from, bytes) : void(std::memcpy(to, from, bytes));
}

// The start of `cell` goes to `out`, and then `in` goes to the start of `cell`. Either may be empty.
struct CellTurn {
  std::byte* cell;
  std::span<std::byte> out;
  std::span<const std::byte> in;
};

// Takes each line of a cell only once, and writes `out` past the caches if `stream`.
void empty_and_fill(std::span<const CellTurn> turns, bool stream);

}  // namespace weft::host
