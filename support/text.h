// Reads, splits and cleans text.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"
#include "support/units.h"

namespace weft {

inline constexpr size_t kMaxFileBytes = kGiB;

// "-" is standard input. Throws ErrorCode::invalid_argument if the file cannot be read or is too large.
std::string read_text_file(const std::string& path, size_t most_bytes = kMaxFileBytes);

// Replaces control characters and bytes that are not UTF-8 by '?', so that a name cannot drive a terminal.
std::string printable(std::string_view text);

// Runs `work`, and puts "<context>: " before the message of a Failure that it throws, which may quote a file.
template <class Work>
auto in_context(std::string_view context, Work work) {
  try {
    return work();
  } catch (const Failure& failure) {
    fail(failure.code(), "{}: {}", printable(context), printable(failure.what()));
  }
}

inline constexpr std::string_view kBlanks = " \t\r\n";
std::string_view trim(std::string_view text);
// Leaves out empty parts.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = kBlanks);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string to_lower(std::string_view text);
// "1 host", "2 hosts", "2 switches".
std::string count_of(size_t count, std::string_view thing);

// Unknown unless all of the text is the number. Base 16 allows "0x".
template <class T = int>
std::optional<T> to_integer(std::string_view text, int base = 10) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// Orders "mlx5_2" before "mlx5_10".
bool natural_less(std::string_view a, std::string_view b);

}  // namespace weft
