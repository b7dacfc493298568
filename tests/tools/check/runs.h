// Real runs of `weft check`, for the tests and for the longer campaign.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>

#include "support/error.h"
#include "tests/harness/cluster.h"

namespace weft::testing {

class Scratch {
 public:
  Scratch() {
    if (::mkdtemp(folder_.data()) == nullptr) fail_errno("make a folder");
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }
  std::string write(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    std::ofstream(path(name)) << content;
    return path(name);
  }
  void write_program(const std::string& name, const std::string& script) const {
    std::filesystem::permissions(write(name, script), std::filesystem::perms::owner_all);
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "weft-check-XXXXXX";
};

inline Cluster::Command check_command(const Cluster::Command& options = {}) {
  Cluster::Command words{kWeft, "check", "--no-gpus", "--no-switches", "--format", "json"};
  words.insert(words.end(), options.begin(), options.end());
  return words;
}

struct CheckRun : Outcome {
  explicit CheckRun(const Outcome& outcome)
      : Outcome(outcome), json(nlohmann::json::parse(out, nullptr, false)) {}
  // One rank for each slot, under mpirun.
  explicit CheckRun(const Cluster& cluster, const Cluster::Command& options = {})
      : CheckRun(run(cluster.mpirun(check_command(options)))) {}

  // "slow-nic host3 rail0 send" for each finding.
  std::vector<std::string> blamed() const {
    if (!json.is_object()) return {"no report: " + err};
    std::vector<std::string> lines;
    for (const nlohmann::json& finding : json["findings"]) {
      std::string& line = lines.emplace_back(finding["kind"]);
      for (const nlohmann::json& host : finding["hosts"]) line += " " + host.get<std::string>();
      for (const char* field : {"device", "direction"}) {
        if (!finding[field].is_null()) line += " " + finding[field].get<std::string>();
      }
    }
    return lines;
  }

  nlohmann::json json;
};

}  // namespace weft::testing
