// Copies on host memory, with SIMD.
#pragma once

#include <cstddef>
#include <span>

namespace weft::host {

// For a destination that other cores have read.
void copy_to_shared(std::byte* to, const std::byte* from, size_t bytes);

// Copies past the caches, for outputs too large to stay in them. Call finish_streaming() before another
// thread may read the destination.
void copy_streaming(std::byte* to, const std::byte* from, size_t bytes);
void finish_streaming();

// Copies the start of `cell` to `out`, past the caches if `stream`, and then `in` to the start of `cell`. It
// takes each line of the cell only once.
void empty_and_fill(std::byte* cell, std::span<std::byte> out, std::span<const std::byte> in, bool stream);

}  // namespace weft::host
