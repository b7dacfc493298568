// Jobs find what `weft tune` has saved in the user's folder. No test depends on which candidate was fastest.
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

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class SavedTuning : public ::testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(state);
    file = tune("all-reduce", "96")["table"].get<std::string>();
    // The planner itself takes one-shot for so short a call.
    edit([](TuningTable::Section& section) {
      section.choices = {{CollectiveKind::all_reduce, 0, 200, "two-shot"}};
    });
  }
  void TearDown() override { fs::remove_all(state); }

  Outcome launch(std::vector<std::string> command, int ranks = 3, const std::string& tuning = "") const {
    command.insert(command.begin(), {kWeft, "run", "-n", std::to_string(ranks), "--"});
    Outcome outcome = run(command, {"XDG_STATE_HOME=" + state.string(), "WEFT_TUNING=" + tuning});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }
  nlohmann::json tune(const char* collective, const char* bytes) const {
    return nlohmann::json::parse(
        launch({kWeft, "tune", collective, "-b", bytes, "-e", bytes, "--format", "json"}).out);
  }
  Outcome bench(int ranks = 3, const std::string& tuning = "") const {
    return launch({kWeft, "bench", "all-reduce", "-b", "96", "-e", "96", "-n", "1"}, ranks, tuning);
  }
  void edit(const std::function<void(TuningTable::Section&)>& change) const {
    TuningTable table = read_tuning_table(read_text_file(file));
    change(table.sections.at(0));
    std::ofstream(file) << write_tuning_table(table);
  }
  void expect_passed_over(const char* reason) const {
    const Outcome outcome = bench();
    EXPECT_THAT(outcome.out, HasSubstr("one-shot"));
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("saved tuning is not used"), HasSubstr(reason)));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
  }

  const fs::path state = ::testing::TempDir() + "weft-state-" + std::to_string(::getpid());
  fs::path file;
};

TEST_F(SavedTuning, JobsOfItsShapeFollowItUnasked) {
  EXPECT_EQ(file.parent_path(), state / "weft/tuning/3-ranks");
  EXPECT_THAT(bench().out, HasSubstr("two-shot"));
  const Outcome other_shape = bench(2);
  EXPECT_THAT(other_shape.out, HasSubstr("one-shot"));
  EXPECT_EQ(other_shape.err, "");
}

TEST_F(SavedTuning, RankZeroDecidesForAll) {
  EXPECT_THAT(
      launch({"sh", "-c", R"([ $RANK = 0 ] || export XDG_STATE_HOME=/nowhere WEFT_TUNING=off; exec "$@")",
              "sh", kWeft, "bench", "all-reduce", "-b", "96", "-e", "96"})
          .out,
      HasSubstr("two-shot"));
}

TEST_F(SavedTuning, TheSettingWinsOrTurnsItOff) {
  EXPECT_THAT(bench(3, "off").out, HasSubstr("one-shot"));
  std::ofstream(state / "empty.json") << write_tuning_table({});
  EXPECT_THAT(bench(3, state / "empty.json").out, HasSubstr("one-shot"));
}

TEST_F(SavedTuning, WeftPlanShowsIt) {
  const auto reason = [&](const char* tuning) {
    return nlohmann::json::parse(launch({kWeft, "plan", "all-reduce", "--ranks", "3", "--device", "cpu",
                                         "--bytes", "96", "--format", "json"},
                                        1, tuning)
                                     .out)["reason"];
  };
  EXPECT_EQ(reason(""), "tuned");
  EXPECT_EQ(reason("off"), "predicted");
}

TEST_F(SavedTuning, LaterRunsKeepOtherSizesAndCollectivesAndAreNotSteered) {
  tune("all-reduce", "12K");
  tune("gather", "96");
  EXPECT_THAT(bench().out, HasSubstr("two-shot"));
  EXPECT_EQ(read_tuning_table(read_text_file(file)).sections.at(0).choices.size(), 3);
  EXPECT_EQ(tune("all-reduce", "96")["results"][0]["planned"], "one-shot");
}

TEST_F(SavedTuning, ADamagedTableIsAWarningAndTuningSetsItAside) {
  std::ofstream(file) << "{ torn";
  expect_passed_over(file.c_str());
  tune("all-reduce", "96");
  EXPECT_EQ(bench().err, "");
  EXPECT_EQ(read_text_file(file.string() + ".unusable"), "{ torn");
}

TEST_F(SavedTuning, ATableForOtherLinksIsStale) {
  edit([](TuningTable::Section& section) { section.job.tiers.at(0).mbyte_per_s += 1; });
  expect_passed_over("stale");
}

TEST_F(SavedTuning, WhatAnybodyCanWriteToIsNotTrusted) {
  for (const fs::path& path : {file, file.parent_path(), state / "weft/tuning"}) {
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
    expect_passed_over("anybody can write");
    fs::permissions(path, fs::perms::others_write, fs::perm_options::remove);
  }
}

TEST_F(SavedTuning, WhatIsAnotherUsersIsNotTrusted) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can give a file away";
  for (const fs::path& path : {file, file.parent_path()}) {
    ASSERT_EQ(::chown(path.c_str(), 12345, -1), 0);
    expect_passed_over("another user");
    ASSERT_EQ(::chown(path.c_str(), 0, -1), 0);
  }
}

TEST_F(SavedTuning, WithoutAHomeTheTableGoesToTheWorkingDirectory) {
  const Outcome outcome =
      launch({"env", "-C", state, "-u", "HOME", "-u", "XDG_STATE_HOME", kWeft, "tune", "barrier"});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("set WEFT_TUNING to"), Not(HasSubstr("later jobs"))));
  EXPECT_EQ(read_tuning_table(read_text_file(state / "weft-tuning.json")).sections.size(), 1);
}

}  // namespace
}  // namespace weft::testing
