// Each folder of released/ has what that version wrote: every stored format, and some reports. They never
// change.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <regex>
#include <set>

#include "support/text.h"
#include "tests/harness/process.h"
#include "tools/check/report/report.h"
#include "topology/catalogue/catalogue.h"

namespace weft::testing {
namespace {

using Json = nlohmann::json;

std::string stored(const std::string& name) {
  return WEFT_SOURCE_DIR "/tests/tools/released/0.1.0/" + name + ".json";
}

Json content_of(const std::string& name) { return Json::parse(std::ifstream(stored(name))); }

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
  EXPECT_THAT(fields_of(report), ::testing::IsSupersetOf(fields_of(content_of(name + "-report")))) << name;
}

TEST(Released, TheTuningTableIsFollowed) {
  const Json plan = report_of({"plan", "all-reduce", "--preset", "dgx-h100", "--ranks", "16", "--bytes", "1M",
                               "--tuning", stored("tuning-dgx-h100")});
  EXPECT_EQ(plan["chosen"], "nccl-fold");
  EXPECT_EQ(plan["reason"], "tuned");
}

TEST(Released, TheJobRecordTellsTheSameStory) {
  const Json status = report_of({"status", stored("job-record-two-ranks")});
  expect_fields_of("status", status);
  EXPECT_EQ(status["verdicts"], content_of("status-report")["verdicts"]);
  EXPECT_EQ(status["communicators"][0]["ranks"].size(), 2);
}

TEST(Released, TheSavedCheckServesAsABaseline) {
  const Json check =
      report_of({"check", "--no-gpus", "--no-switches", "--baseline", stored("check-two-hosts")});
  EXPECT_THAT(check["doubts"].dump(), ::testing::HasSubstr("the saved run has nothing on"));
}

TEST(Released, EveryChoiceOfATuningTableHoldsOverItsRange) {
  const Json choices = content_of("tuning")["sections"][0]["choices"];
  ASSERT_EQ(choices.size(), 9);
  for (const Json& choice : choices) {
    for (const int bytes : {choice["min_bytes"].get<int>() / 8 * 8 + 8, choice["max_bytes"].get<int>()}) {
      const std::string collective =
          std::regex_replace(choice["collective"].get<std::string>(), std::regex("_"), "-");
      const Json plan = report_of({"plan", collective, "--preset", "dgx-h100", "--device", "cpu", "--ranks",
                                   "2", "--bytes", std::to_string(bytes), "--tuning", stored("tuning")});
      EXPECT_EQ(plan["chosen"], choice["algorithm"]) << choice << bytes;
      EXPECT_EQ(plan["reason"], "tuned") << choice << bytes;
    }
  }
}

TEST(Released, ATopologyKeepsEveryValue) {
  const Json read = report_of({"topo", "--from", stored("topology")}).flatten();
  EXPECT_EQ(read["/summary/gpus"], 80);
  const Json written = content_of("topology").flatten();
  for (const auto& [field, value] : written.items())
    EXPECT_EQ(read.value(field, Json("missing")), value) << field;
}

TEST(Released, ACatalogueAddsItsGpu) {
  Catalogue catalogue = Catalogue::built_in();
  catalogue.extend(read_text_file(stored("catalogue")));
  const GpuModel* const gpu = catalogue.find_gpu("10de:7777");
  ASSERT_NE(gpu, nullptr);
  EXPECT_EQ(std::tie(gpu->name, gpu->memory_gib, gpu->nvlink, gpu->nvlinks),
            std::tuple("X900", 256, "NVLink 5", 18));
}

TEST(Released, ASavedCheckGivesItsRates) {
  checking::Standards standards;
  for (const char* name : {"check", "check-two-hosts"})
    checking::read_saved_run(read_text_file(stored(name)), standards);
  using ::testing::Pair;
  EXPECT_THAT(standards.saved_figures, ::testing::Contains(Pair(Pair("node1", ::testing::_), 14.1126)));
  const checking::Standards::Rates rates = standards.saved_ends.at({"host1", "rail0"});
  EXPECT_EQ(std::pair(rates.send, rates.receive), std::pair(0.9575, 0.9598));
}

TEST(Released, AJobRecordKeepsItsVerdictRanksAndCalls) {
  const Json status = report_of({"status", stored("job-record")});
  const Json record = content_of("job-record");
  EXPECT_EQ(status["job"], record["id"]);
  EXPECT_EQ(status["state"], "failed");
  EXPECT_EQ(
      status["verdicts"],
      Json::array({{{"cause", "deadlock"}, {"ranks", {0, 1}}, {"message", record["verdicts"][0]["text"]}}}));
  ASSERT_EQ(status["communicators"].size(), 2);
  for (const Json& communicator : status["communicators"]) {
    ASSERT_EQ(communicator["ranks"].size(), 4);
    for (int rank = 0; rank < 4; ++rank) {
      const Json& member = communicator["ranks"][rank];
      const bool is_in_a_call = (communicator["name"] == "metrics") == (rank == 0);
      EXPECT_EQ(member["pid"], record["processes"][rank]["pid"]);
      EXPECT_EQ(member["host_calls"]["waited_s"] > 2, is_in_a_call);
      EXPECT_THAT(
          member["position"].get<std::string>(),
          ::testing::HasSubstr(is_in_a_call ? "host call 1, all_reduce(count=" : "before its first call"));
    }
  }
}

TEST(Released, ReportsKeepTheirFields) {
  expect_fields_of("plan", report_of({"plan", "all-reduce", "--preset", "dgx-h100", "--bytes", "1M"}));
  expect_fields_of("bench", report_of({"bench", "all-reduce", "-e", "8"}));
  expect_fields_of("tune", report_of({"run", "-n", "2", "--", kWeft, "tune", "all-reduce", "-e", "8",
                                      "--output", "/dev/null"}));
}

}  // namespace
}  // namespace weft::testing
