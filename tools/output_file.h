#pragma once

#include <filesystem>
#include <string_view>

namespace weft::tools {

// A file that a long run writes at its end.
class OutputFile {
 public:
  // Throws ErrorCode::invalid_argument now, before the time is spent, if it cannot be written.
  OutputFile(std::string_view option, std::filesystem::path path);

  // Replaces a plain file in one step, so that a failure leaves the old one.
  void write(std::string_view content) const;
  // False for a pipe, a terminal and standard output, where a second write would add to the first.
  bool can_be_replaced() const;

 private:
  std::filesystem::path path_;
};

}  // namespace weft::tools
