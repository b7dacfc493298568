#include "tools/check/report/provenance.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <fstream>

#include "support/text.h"

namespace weft::checking {
namespace {

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("%+,-./:=@_").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : printable(word)) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

}  // namespace

Provenance Provenance::of_this_run() {
  std::vector<std::string> words;
  std::ifstream arguments("/proc/self/cmdline");
  for (std::string word; std::getline(arguments, word, '\0');) words.push_back(shell_word(word));
  return {std::time(nullptr), WEFT_VERSION, join(words, " ")};
}

std::string Provenance::line() const {
  return fmt::format("{}, Weft {}: {}", utc_time(date), version, command);
}

std::string utc_time(std::time_t time) { return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(time)); }

}  // namespace weft::checking
