// Weft's lines on standard error.
#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "support/deadline.h"

namespace weft {

// One write to standard error, so that the lines of different ranks do not mix. What cannot be written is
// dropped.
void log_line(std::string_view text) noexcept;

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) noexcept {
  try {
    log_line("warning: " + fmt::format(format, std::forward<Args>(args)...));
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the warning is lost
  }
}

// Later calls with the same text do nothing.
void warn_once(const std::string& text);

// For warnings that a large job could give by the thousand: each subject gets one in a minute, and only a few
// subjects get any.
class WarningLimiter {
 public:
  explicit WarningLimiter(bool is_on) : is_on_(is_on) {}
  void give(const std::string& subject, std::string_view text);

 private:
  bool is_on_;
  std::map<std::string, Deadline> recent_;
};

}  // namespace weft
