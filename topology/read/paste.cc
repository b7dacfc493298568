#include "topology/read/paste.h"

#include <algorithm>
#include <array>

#include "support/text.h"

namespace weft {
namespace {

// The length of the escape at the start: ESC [ ... letter, also with the ESC lost or written out as "^[".
size_t escape_length(std::string_view text) {
  const size_t lead = text.starts_with("\x1b[") ? 2 : text.starts_with("^[[") ? 3 : 0;
  if (lead == 0) return text.starts_with("[0m") ? 3 : 0;
  const size_t end = text.substr(0, 32).find_first_not_of("0123456789;?", lead);
  return end != std::string_view::npos && text[end] != '\n' ? end + 1 : 0;
}

// "user@host:~$ cat topology.conf", "[root@node ~]#", "$ ibnetdiscover", "PS C:\> ssh node1".
bool is_prompt(std::string_view line) {
  constexpr std::array kSigns{"$", "%", "➜", "❯", "PS"};
  if (std::ranges::count(kSigns, line.substr(0, line.find(' '))) > 0) return true;
  const size_t sign = line.find_first_of("$#%>");
  if (sign == 0 || sign == std::string_view::npos || (sign + 1 < line.size() && line[sign + 1] != ' '))
    return false;
  const std::string_view before = line.substr(0, sign);
  return before.find_first_of("=<\"'{") == std::string_view::npos &&
         (before.find_first_of("@~") != std::string_view::npos || before.find(' ') == std::string_view::npos);
}

// What a web page or ssh puts around a paste.
bool is_wrapping(std::string_view line) {
  constexpr std::array kStarts{"```",   "<details", "</details", "<summary",      "<pre",
                               "</pre", "<code",    "</code",    "Connection to "};
  return std::ranges::any_of(kStarts, [&](const char* start) { return line.starts_with(start); }) &&
         (!line.starts_with('<') || line.ends_with('>'));
}

void blank(std::string& text, std::string_view part) {
  std::fill_n(text.begin() + (part.data() - text.data()), part.size(), ' ');
}

void blank_surroundings(std::string& text) {
  const auto surrounds = [](std::string_view line) { return is_wrapping(line) || is_prompt(line); };
  for (Lines lines(text); lines.next() && surrounds(lines.text());) blank(text, lines.text());
  for (std::string_view rest = trim(text); !rest.empty();) {
    const size_t start = rest.rfind('\n') + 1;
    if (!surrounds(trim(rest.substr(start)))) break;
    blank(text, rest.substr(start));
    rest = trim(rest.substr(0, start));
  }
}

// A mail's "> ", or the "node1: " of pdsh, clush and srun --label. Lines under different labels are different
// hosts', so those are left to be refused.
void blank_margin(std::string& text) {
  const auto first_word = [](const Lines& lines) {
    return lines.text().substr(0, lines.text().find_first_of(kBlanks));
  };
  Lines lines(text);
  lines.next();
  const std::string_view margin = first_word(lines);
  const bool is_label = margin.ends_with(':') && margin.find_first_of("{\"<=") == std::string_view::npos;
  if (margin != ">" && !is_label) return;
  // One line shares nothing: "node1: 4" is a whole hostfile.
  if (!lines.next()) return;
  do {
    if (first_word(lines) != margin) return;
  } while (lines.next());
  for (lines = Lines(text); lines.next();) blank(text, first_word(lines));
  blank_surroundings(text);
}

}  // namespace

std::string plain_text(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string clean;
  clean.reserve(text.size());
  while (!text.empty()) {
    size_t used = 1;
    const char c = text.front();
    if (c == '\r') {
      used = std::min(text.find_first_not_of('\r'), text.size());
      if (!text.substr(used).starts_with('\n')) clean.append(used, '\n');
    } else if (c == '\xc2' && text.starts_with("\xc2\xa0")) {
      clean += ' ';
      used = 2;
    } else if (c == '\xe2' && text.starts_with("\xe2\x80\xaf")) {
      clean += ' ';
      used = 3;
    } else if (const size_t escape = c == '\x1b' || c == '^' || c == '[' ? escape_length(text) : 0) {
      used = escape;
    } else {
      clean += c;
    }
    text.remove_prefix(used);
  }
  return clean;
}

std::string clean_paste(std::string_view text) {
  std::string clean = plain_text(text);
  blank_surroundings(clean);
  blank_margin(clean);
  return clean;
}

bool Lines::next() {
  while (!rest_.empty()) {
    const size_t end = std::min(rest_.find('\n'), rest_.size());
    line_ = trim(rest_.substr(0, end));
    rest_.remove_prefix(std::min(end + 1, rest_.size()));
    ++passed_;
    if (line_.empty()) continue;
    number_ = passed_;
    return true;
  }
  line_ = {};
  return false;
}

}  // namespace weft
