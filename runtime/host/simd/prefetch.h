// Fetches cache lines ahead of their use.
#pragma once

#include <cstddef>

namespace weft::host {

inline constexpr size_t kLine = 64;

// Into L2, which has room for more misses at a time than L1.
inline void prefetch_to_read(const std::byte* address) { __builtin_prefetch(address, 0, 2); }

// Also takes the line away from the cores that have read it.
inline void prefetch_to_write(const std::byte* address) {
#if defined(__x86_64__)
  asm volatile("prefetchw %0" : : "m"(*address));  // the builtin gives it only with a -m option
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace weft::host
