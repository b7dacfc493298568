// Weft's lines on standard error.
#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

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

}  // namespace weft
