// Runs `weft plan` as a user does.
#pragma once

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "support/text.h"
#include "tests/harness/process.h"

namespace weft::testing {

inline Outcome run_weft(const std::string& words, const std::vector<std::string>& environment = {}) {
  std::vector<std::string> command{kWeft};
  for (const std::string_view word : split(words)) command.emplace_back(word);
  return run(command, environment);
}

inline nlohmann::json report(const std::string& words, const std::vector<std::string>& environment = {}) {
  const Outcome outcome = run_weft(words + " --format json", environment);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

struct InputFile {
  InputFile(std::string_view name, std::string_view content)
      : path(fmt::format("{}weft-{}-{}", ::testing::TempDir(), getpid(), name)) {
    std::ofstream(path) << content;
  }
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile() { std::remove(path.c_str()); }

  std::string path;
};

}  // namespace weft::testing
