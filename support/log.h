#pragma once

#include <fmt/format.h>

#include <string_view>
#include <utility>

namespace weft {

// One write to standard error, so that the lines of different ranks do not mix.
void log_line(std::string_view text);

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  log_line("warning: " + fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace weft
