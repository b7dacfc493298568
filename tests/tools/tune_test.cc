#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "collectives/tuning_table.h"
#include "support/text.h"
#include "tests/harness/process.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Tune : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path); }

  Outcome weft_on(int ranks, std::vector<std::string> arguments, bool with_table = false) const {
    arguments.insert(arguments.begin(), {kWeft, "run", "-n", std::to_string(ranks), "--", kWeft});
    return run(arguments, {"WEFT_TUNING=" + (with_table ? path : "")});
  }
  Outcome tune(const std::string& collective) const {
    return weft_on(3, {"tune", collective, "-b", "96", "-e", "8K", "--output", path, "--format", "json"});
  }
  Outcome bench(int ranks) const {
    return weft_on(ranks, {"bench", "all-reduce", "-b", "96", "-e", "96"}, true);
  }
  TuningTable table() const { return read_tuning_table(read_text_file(path)); }

  const std::string path = ::testing::TempDir() + "weft-tuning-" + std::to_string(::getpid());
};

TEST_F(Tune, WritesATableThatJobsOfItsShapeFollow) {
  const Outcome outcome = tune("all-reduce");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json first = nlohmann::json::parse(outcome.out)["results"][0];
  EXPECT_EQ(first["planned"], "one-shot");
  EXPECT_EQ(first["candidates"].size(), 2);

  TuningTable edited = table();
  EXPECT_EQ(edited.sections.at(0).choices.at(0).algorithm, first["chosen"].get<std::string>());
  edited.sections[0].choices[0].algorithm = "two-shot";
  std::ofstream(path) << write_tuning_table(edited);
  EXPECT_THAT(bench(3).out, HasSubstr("two-shot"));

  const Outcome other_shape = bench(2);
  EXPECT_THAT(other_shape.out, HasSubstr("one-shot"));
  EXPECT_THAT(other_shape.err, AllOf(HasSubstr("WEFT_TUNING is not used"), HasSubstr("ranks")));
}

TEST_F(Tune, KeepsWhatItHasOnOtherCollectives) {
  tune("all-reduce");
  tune("gather");
  const std::vector<TunedChoice> choices = table().sections.at(0).choices;
  for (const CollectiveKind kind : {CollectiveKind::all_reduce, CollectiveKind::gather})
    EXPECT_GT(std::ranges::count(choices, kind, &TunedChoice::kind), 0) << name_of(kind);
}

TEST_F(Tune, AnotherFileIsNeitherLoadedNorOverwritten) {
  std::ofstream(path) << "my notes";
  for (const Outcome& outcome : {bench(3), tune("all-reduce")}) {
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr(path));
  }
  EXPECT_EQ(read_text_file(path), "my notes");
}

TEST_F(Tune, FillsAnEmptyFileThroughALink) {
  const std::string target = path + ".target";
  std::ofstream(target).close();
  std::filesystem::create_symlink(target, path);
  EXPECT_EQ(tune("gather").status, 0);
  EXPECT_TRUE(std::filesystem::is_symlink(path));
  EXPECT_EQ(table().sections.size(), 1);
  std::filesystem::remove(target);
}

TEST_F(Tune, WithoutATableTheRuntimePicksWhatWeftPlanShows) {
  const Outcome outcome =
      weft_on(4, {"bench", "all-reduce", "-e", "1M", "-f", "16", "-n", "1", "--format", "json"});
  const nlohmann::json results = nlohmann::json::parse(outcome.out)["results"];
  ASSERT_EQ(results.size(), 5);
  for (const nlohmann::json& result : results) {
    const Outcome plan = run({kWeft, "plan", "all-reduce", "--ranks", "4", "--device", "cpu", "--bytes",
                              result["bytes"].dump(), "--format", "json"});
    ASSERT_EQ(plan.status, 0) << plan.err;
    EXPECT_EQ(nlohmann::json::parse(plan.out)["chosen"], result["algorithm"]) << result["bytes"];
  }
}

}  // namespace
}  // namespace weft::testing
