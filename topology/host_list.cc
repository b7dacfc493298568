#include "topology/host_list.h"

#include <algorithm>

#include "support/text.h"

namespace weft {
namespace {

constexpr size_t kMaxNameLength = 255;
constexpr size_t kMaxDigits = 9;
constexpr std::string_view kDigits = "0123456789";

[[noreturn]] void refuse(std::string_view list, std::string_view problem) {
  fail(ErrorCode::invalid_argument, "the list '{:.80}' {}", list, problem);
}

struct Range {
  size_t first;
  size_t last;
  size_t width;
};

// Text, then the ranges of the brackets after it, if any.
struct Piece {
  std::string_view text;
  std::vector<Range> ranges;
};

Range parse_range(std::string_view text, std::string_view name) {
  const size_t dash = text.find('-');
  const std::string_view low = text.substr(0, dash);
  const auto first = to_integer<uint32_t>(low);
  const auto last = dash == std::string_view::npos ? first : to_integer<uint32_t>(text.substr(dash + 1));
  if (!first || !last || *last < *first) refuse(name, fmt::format("has a bad range, '{:.40}'", text));
  return {*first, *last, low.size()};
}

// Parses the first name of `rest` and removes it. Returns how many names it stands for.
double parse_name(std::string_view& rest, std::vector<Piece>& pieces) {
  const std::string_view name = rest;
  double count = 1;
  size_t length = 0;
  while (!rest.empty() && rest.front() != ',') {
    Piece& piece = pieces.emplace_back(Piece{rest.substr(0, rest.find_first_of("[],"))});
    rest.remove_prefix(piece.text.size());
    length += piece.text.size();
    if (rest.starts_with(']')) refuse(name, "has a ']' with no '['");
    if (rest.starts_with('[')) {
      const size_t close = rest.find(']');
      if (close == std::string_view::npos) refuse(name, "has a '[' that is never closed");
      double choices = 0;
      size_t widest = 1;
      for (const std::string_view text : split(rest.substr(1, close - 1), ",")) {
        const Range& range = piece.ranges.emplace_back(parse_range(trim(text), name));
        choices += static_cast<double>(range.last - range.first + 1);
        widest = std::max(widest, range.width);
      }
      if (choices == 0) refuse(name, "has empty brackets");
      count *= choices;
      length += widest;
      rest.remove_prefix(close + 1);
    }
    if (length > kMaxNameLength)
      refuse(name, fmt::format("has a name of more than {} characters", kMaxNameLength));
  }
  if (pieces.empty()) refuse(name, "has an empty name");
  return count;
}

void expand(const std::vector<Piece>& pieces, size_t next, const std::string& start,
            std::vector<std::string>& names) {
  if (next == pieces.size()) {
    names.emplace_back(trim(start));
    return;
  }
  const std::string text = start + std::string(pieces[next].text);
  if (pieces[next].ranges.empty()) expand(pieces, next + 1, text, names);
  for (const Range& range : pieces[next].ranges) {
    for (size_t number = range.first; number <= range.last; ++number) {
      expand(pieces, next + 1, fmt::format("{}{:0{}}", text, number, range.width), names);
    }
  }
}

struct Numbered {
  explicit Numbered(std::string_view name)
      : prefix(name.substr(0, name.find_last_not_of(kDigits) + 1)), digits(name.substr(prefix.size())) {
    if (digits.size() > kMaxDigits) *this = Numbered(name, {});
  }
  Numbered(std::string_view before, std::string_view number) : prefix(before), digits(number) {}
  std::string_view prefix;
  std::string_view digits;
};

}  // namespace

std::vector<std::string> expand_host_list(std::string_view list, size_t limit) {
  std::vector<std::string> names;
  for (std::string_view rest = list; !rest.empty();) {
    std::vector<Piece> pieces;
    if (parse_name(rest, pieces) + static_cast<double>(names.size()) > static_cast<double>(limit)) {
      refuse(list, fmt::format("passes the limit: there is room for {} more names", limit));
    }
    expand(pieces, 0, "", names);
    if (rest == "," || names.back().empty())
      refuse(list, "ends in a comma or has an empty name; is it cut short?");
    if (!rest.empty()) rest.remove_prefix(1);
  }
  return names;
}

std::string fold_host_list(std::vector<std::string> names) {
  std::ranges::sort(names, natural_less);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::vector<std::string> folded;
  for (size_t next = 0; next < names.size();) {
    const size_t start = next;
    const std::string_view prefix = Numbered(names[start]).prefix;
    const auto digits_at = [&](size_t index) {
      const Numbered name(index < names.size() ? names[index] : std::string_view());
      return name.prefix == prefix ? name.digits : std::string_view();
    };
    std::vector<std::string> ranges;
    for (std::string_view first; !(first = digits_at(next)).empty(); ++next) {
      int number = to_integer(first).value_or(0);
      while (digits_at(next + 1) == fmt::format("{:0{}}", ++number, first.size())) ++next;
      ranges.push_back(first == digits_at(next) ? std::string(first)
                                                : fmt::format("{}-{}", first, digits_at(next)));
    }
    next = std::max(next, start + 1);
    folded.push_back(next == start + 1 ? names[start] : fmt::format("{}[{}]", prefix, join(ranges, ",")));
  }
  return join(folded, ",");
}

std::string brief_host_list(std::vector<std::string> names, size_t width) {
  const size_t count = names.size();
  const std::string list = fold_host_list(std::move(names));
  if (list.size() <= width) return printable(list);
  const size_t comma = list.rfind(',', width);
  return fmt::format("{}... ({} in all)",
                     printable(list.substr(0, comma != std::string::npos ? comma + 1 : width)), count);
}

}  // namespace weft
