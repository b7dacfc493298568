#include "support/text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include "support/file_descriptor.h"

namespace weft {
namespace {

// The length of the well-formed, printable UTF-8 character at the start, or 0.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (size_t at = 1; at < length; ++at) {
    if ((text[at] & 0xc0) != 0x80) return 0;
    code = code << 6 | (text[at] & 0x3f);
  }
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0xa0, 0x800, 0x10000};
  const bool reserved =
      (code >= 0xd800 && code <= 0xdfff) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
  return code >= kLeast[length] && !reserved ? length : 0;
}

}  // namespace

std::string read_text_file(const std::string& path, size_t most_bytes) {
  const auto refuse = [] {
    fail(ErrorCode::invalid_argument, "cannot be read: {}", std::generic_category().message(errno));
  };
  const auto limit = [&](size_t bytes) {
    if (bytes > most_bytes)
      fail(ErrorCode::invalid_argument, "is larger than the limit of {}", format_bytes(most_bytes));
  };
  const FileDescriptor file(path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) refuse();
  limit(status.st_size);

  std::string text;
  text.reserve(status.st_size);
  std::array<char, 64 * kKiB> buffer{};
  while (const ssize_t count = ::read(file.get(), buffer.data(), buffer.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse();
    if (std::memchr(buffer.data(), 0, count) != nullptr) {
      fail(ErrorCode::invalid_argument,
           "is not UTF-8 text: it has zero bytes. Unpack it, or if it is UTF-16, save it as UTF-8");
    }
    limit(text.size() + count);
    text.append(buffer.data(), count);
  }
  return text;
}

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; (start = text.find_first_not_of(separators, start)) != std::string_view::npos;) {
    parts.push_back(text.substr(start, text.find_first_of(separators, start) - start));
    start += parts.back().size();
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (!text.empty() && !part.empty()) text += separator;
    text += part;
  }
  return text;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string count_of(size_t count, std::string_view thing) {
  if (count == 1) return fmt::format("1 {}", thing);
  if (thing.ends_with("leaf")) return fmt::format("{} {}ves", count, thing.substr(0, thing.size() - 1));
  if (thing.ends_with("ry")) return fmt::format("{} {}ies", count, thing.substr(0, thing.size() - 1));
  return fmt::format("{} {}{}", count, thing, thing.ends_with("ch") ? "es" : "s");
}

bool natural_less(std::string_view a, std::string_view b) {
  const auto digits = [](std::string_view text) {
    return std::min(text.find_first_not_of("0123456789"), text.size());
  };
  while (!a.empty() && !b.empty()) {
    const size_t in_a = digits(a);
    const size_t in_b = digits(b);
    if (in_a > 0 && in_b > 0 && in_a != in_b) return in_a < in_b;
    const size_t length = std::max<size_t>(1, std::min(in_a, in_b));
    if (const int order = a.compare(0, length, b, 0, length)) return order < 0;
    a.remove_prefix(length);
    b.remove_prefix(length);
  }
  return !b.empty();
}

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const size_t length = character_length(text);
    clean += length > 0 ? text.substr(0, length) : "?";
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return clean;
}

}  // namespace weft
