// The files in first_release/ are what the first release wrote. They never change.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <regex>
#include <set>

#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using Json = nlohmann::json;

std::string stored(const std::string& name) {
  return WEFT_SOURCE_DIR "/tests/tools/first_release/" + name + ".json";
}

Json report_of(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), kWeft);
  arguments.insert(arguments.end(), {"--format", "json"});
  const Outcome outcome = run(arguments);
  EXPECT_LT(outcome.status, 2) << outcome.err;
  return Json::parse(outcome.out);
}

// Such as "/candidates/*/name".
std::set<std::string> fields_of(const Json& report) {
  const std::regex index("/[0-9]+");
  const Json flat = report.flatten();
  std::set<std::string> fields;
  for (const auto& field : flat.items()) fields.insert(std::regex_replace(field.key(), index, "/*"));
  return fields;
}

void expect_fields_of(const std::string& name, const Json& report) {
  EXPECT_THAT(fields_of(report), ::testing::IsSupersetOf(fields_of(Json::parse(std::ifstream(stored(name))))))
      << name;
}

TEST(FirstRelease, ItsTuningTableIsFollowed) {
  const Json plan = report_of({"plan", "all-reduce", "--preset", "dgx-h100", "--ranks", "16", "--bytes", "1M",
                               "--tuning", stored("tuning")});
  EXPECT_EQ(plan["chosen"], "nccl-fold");
  EXPECT_EQ(plan["reason"], "tuned");
}

TEST(FirstRelease, ItsJobRecordTellsTheSameStory) {
  const Json status = report_of({"status", stored("record")});
  expect_fields_of("status", status);
  EXPECT_EQ(status["verdicts"], Json::parse(std::ifstream(stored("status")))["verdicts"]);
  EXPECT_EQ(status["communicators"][0]["ranks"].size(), 2);
}

TEST(FirstRelease, ItsSavedCheckServesAsABaseline) {
  const Json check = report_of({"check", "--no-gpus", "--no-switches", "--baseline", stored("check")});
  EXPECT_THAT(check["doubts"].dump(), ::testing::HasSubstr("the saved run has nothing on"));
}

TEST(FirstRelease, ReportsKeepTheirFields) {
  expect_fields_of("plan", report_of({"plan", "all-reduce", "--preset", "dgx-h100", "--bytes", "1M"}));
  expect_fields_of("bench", report_of({"bench", "all-reduce", "-e", "8"}));
  expect_fields_of("tune", report_of({"run", "-n", "2", "--", kWeft, "tune", "all-reduce", "-e", "8",
                                      "--output", "/dev/null"}));
}

}  // namespace
}  // namespace weft::testing
