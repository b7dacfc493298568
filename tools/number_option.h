#pragma once

#include <CLI/CLI.hpp>
#include <fmt/format.h>

namespace weft::tools {

// In place of CLI::Range, which lets "nan" through and prints six decimals.
inline CLI::Validator number_between(double least, double most) {
  const auto complaint = [=](const std::string& text) {
    double value = 0;
    const bool fits = CLI::detail::lexical_cast(text, value) && value >= least && value <= most;
    return fits ? "" : fmt::format("'{}' is not a plain number from {} to {}", text, least, most);
  };
  return {complaint, ""};
}

}  // namespace weft::tools
