#pragma once

// Text as people paste it.

#include <string>
#include <string_view>
#include <utility>

#include "support/error.h"

namespace weft {

// Removes a byte order mark and colour escapes, and turns no-break spaces into spaces and all line ends into
// '\n'.
std::string plain_text(std::string_view text);

// Plain text that also has blanks for a margin that all lines share, and for prompts and code fences above
// and below the content. Lines keep their numbers.
std::string clean_paste(std::string_view text);

// Walks over the lines, trimmed, that are not blank.
class Lines {
 public:
  explicit Lines(std::string_view text) : rest_(text) {}
  bool next();
  std::string_view text() const { return line_; }
  int number() const { return number_; }

 private:
  std::string_view rest_;
  std::string_view line_;
  int number_ = 0;
  int passed_ = 0;
};

template <class... Args>
[[noreturn]] void fail_at(int line, fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorCode::invalid_argument, "line {}: {:.400}", line,
       fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace weft
