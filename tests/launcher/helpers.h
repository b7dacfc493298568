#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

#include "support/deadline.h"
#include "tests/harness/cluster.h"
#include "tests/harness/process.h"

namespace weft::testing {

using Command = std::vector<std::string>;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

inline constexpr const char* kScenario = WEFT_BIN_DIR "/scenario";

inline Command operator+(Command first, const Command& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class Condition>
bool eventually(const Condition& holds) {
  for (const Deadline deadline(Seconds(60)); !deadline.expired();) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

inline int count_of(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

inline bool has_printed(const Process& process, const std::string& part, int times) {
  return eventually([&] { return count_of(process.output_so_far(), part) >= times; });
}

inline std::string contents_of(const std::filesystem::path& file) {
  std::string text;
  std::getline(std::ifstream(file), text, '\x7f');
  return text;
}

inline bool is_installed(const std::string& program) {
  return run({"sh", "-c", "command -v \"$0\"", program}).status == 0;
}

// The value of a variable that makes a test longer.
inline int setting(const char* name, int otherwise) {
  return std::getenv(name) ? std::stoi(std::getenv(name)) : otherwise;
}

inline void let_pass(Seconds time) { std::this_thread::sleep_for(time); }

// Those whose environment has `mark` in it, and whose command line has that part.
std::vector<int> processes_marked(const std::string& mark, const std::string& part = "");
// Those whose programs have one of these names, but for `except`.
std::vector<int> processes_named(const std::string& mark, const Command& names, int except = 0);
void signal_all(const std::vector<int>& pids, int signal);
// Unset if the process is still there after a minute.
std::optional<Outcome> outcome_of(Process& process);

// Gives a test's jobs a folder of their own, and checks that no process of theirs is left.
class JobTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  std::string write_file(const std::string& name, const std::string& text) const;
  // Those whose environment names this test's folder, and whose command line has that part.
  std::vector<int> processes(const std::string& part = "") const { return processes_marked(folder, part); }
  bool jobs_left_nothing() const;
  // Returns a folder for WEFT_TLS.
  std::string make_certificates() const;

  std::filesystem::path folder;
};

// `weft run` on a pretend cluster's head, for all of its hosts.
Command weft_run_on(const Cluster& cluster, const Command& arguments);
// Cuts the head off from the hosts, which still reach each other; or ends that.
void set_head_reachable(const Cluster& cluster, bool reachable);

}  // namespace weft::testing
