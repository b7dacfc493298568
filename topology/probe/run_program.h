#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Runs a program from the PATH, with no shell, and returns what it prints. Throws ErrorCode::unsupported if
// it is not installed, and ErrorCode::system, with the start of its error output, if it fails or overruns the
// limit.
std::string run_program(const std::vector<std::string>& command, std::string_view input,
                        std::chrono::seconds limit);

}  // namespace weft
