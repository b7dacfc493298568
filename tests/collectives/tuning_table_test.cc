#include "collectives/tuning_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/error.h"
#include "support/text.h"
#include "tests/collectives/jobs.h"

namespace weft {
namespace {

using enum CollectiveKind;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

const std::vector<int> kHosts = in_order({2, 2, 2, 2});

JobShape shape_of(const Tiers& tiers, const PlannerOptions& options = {}) {
  return JobShape::of(JobModel(tiers, options));
}

TuningTable sample() {
  const std::vector<Winner> winners{{4, "leader-tree"}, {64, "leader-tree"}, {1024, "rail-ring"}};
  return {{{shape_of(plain_tiers(kHosts)), choices_between(all_reduce, winners)}}};
}

std::string replaced(std::string text, std::string_view part, std::string_view other) {
  return text.replace(text.find(part), part.size(), other);
}

TEST(TuningTable, WinnersServeTheSizesNearestToThem) {
  EXPECT_EQ(sample().sections[0].choices, (std::vector<TunedChoice>{{all_reduce, 0, 256, "leader-tree"},
                                                                    {all_reduce, 257, 2048, "rail-ring"}}));
}

TEST(TuningTable, ReadsWhatItWritesHoweverItIsSaved) {
  const std::string text = write_tuning_table(sample());
  EXPECT_EQ(read_tuning_table(text), sample());
  std::string windows = "\xEF\xBB\xBF";
  for (const std::string_view line : weft::split(text, "\n")) windows.append(trim(line)).append("\r\n");
  EXPECT_EQ(read_tuning_table(windows), sample());
}

TEST(TuningTable, ThePlannerFollowsItWhereItHasAnEntry) {
  const Tiers tiers = plain_tiers(kHosts);
  PlannerOptions options{.tuned = choices_for(sample(), shape_of(tiers))};
  const Plan plan = Planner(tiers, options).choose(call_of(all_reduce, 2048, 8));
  EXPECT_EQ(plan.name, "rail-ring");
  EXPECT_EQ(plan.reason, Reason::tuned);
  EXPECT_EQ(Planner(tiers, options).choose(call_of(all_reduce, 2052, 8)).reason, Reason::predicted);
  EXPECT_EQ(Planner(tiers, options).choose(call_of(reduce, 8, 8)).reason, Reason::predicted);
  options.algorithm = "leader-doubling";
  EXPECT_EQ(Planner(tiers, options).choose(call_of(all_reduce, 2048, 8)).name, "leader-doubling");
  EXPECT_TRUE(choices_for(sample(), shape_of(plain_tiers(kHosts, MemoryKind::gpu))).empty());
}

TEST(TuningTable, AStaleOneIsRefusedWithTheDifference) {
  const auto expect_stale = [](const JobShape& job, const char* words) {
    EXPECT_THAT([&] { choices_for(sample(), job); }, ThrowsMessage<Failure>(HasSubstr(words)));
  };
  expect_stale(shape_of(plain_tiers(in_order({2, 2}))), "measured with ranks = 8, but this job has 4");
  expect_stale(shape_of(plain_tiers(in_order({4, 4}))), "hosts = 4, but this job has 2");
  expect_stale(shape_of(plain_tiers(round_robin(8, 4))), "placement");
  expect_stale(shape_of(plain_tiers(kHosts), {.reproducible = true}), "reproducible = false");
  JobModel faster(plain_tiers(kHosts), {});
  faster.tiers.back().gbyte_per_s = 5;
  EXPECT_EQ(choices_for(sample(), JobShape::of(faster)), sample().sections[0].choices) << "only assumed";
  faster.tiers.back().rate_is_assumed = false;
  expect_stale(JobShape::of(faster), R"("link":"ethernet","switch_level":0,"ranks":8,"mbyte_per_s":5000)");
}

TEST(TuningTable, ADamagedOneIsRefusedWithTheReason) {
  const std::string text = write_tuning_table(sample());
  TuningTable from_another_weft = sample();
  from_another_weft.sections[0].choices[0].algorithm = "swing";
  for (const auto& [damaged, words] : std::vector<std::pair<std::string, const char*>>{
           {"", "line 1"},
           {"[]", ".format is not"},
           {text.substr(0, text.size() / 2), "line "},
           {replaced(text, "\"version\": 1", "\"version\": 2"), ".version is 2"},
           {replaced(text, "2048", "2049"), "checksum"},
           {replaced(text, "2048", "-1"), ".sections[0].choices[1].max_bytes must be a whole number"},
           {replaced(text, "\"hosts\"", "\"hots\""), "hosts is missing"},
           {write_tuning_table(from_another_weft), "no algorithm 'swing'"},
           {text + std::string(kMaxTuningTableBytes, ' '), "longer than 1 MiB"}}) {
    const std::string& input = damaged;
    EXPECT_THAT([&] { read_tuning_table(input); }, ThrowsMessage<Failure>(HasSubstr(words)));
  }
  for (size_t at = 0; at < text.size(); ++at) {
    std::string flipped = text;
    flipped[at] ^= 1;
    EXPECT_THROW(read_tuning_table(flipped), Failure) << flipped;
  }
}

}  // namespace
}  // namespace weft
