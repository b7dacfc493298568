// Sizes and their units.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace weft {

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

// "8", "4k", "1.5M", "64 MiB", "1GB". Suffixes are powers of two, as in nccl-tests.
size_t parse_bytes(std::string_view text);

// "8 B", "1.5 KiB", "64 MiB".
std::string format_bytes(size_t bytes);

constexpr size_t divide_up(size_t value, size_t divisor) { return value / divisor + (value % divisor != 0); }
constexpr size_t round_up(size_t value, size_t multiple) { return divide_up(value, multiple) * multiple; }

}  // namespace weft
