// The weft executable when it is short of something.
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "support/socket/tcp.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

using Limits = JobTest;

Command after(const std::string& preparation, const Command& command) {
  return Command{"bash", "-c", preparation + "; exec \"$@\"", "bash"} + command;
}

// The job works, or fails with the limit's name. Returns whether it worked.
bool expect_work_or_name(const Command& command, const std::string& name) {
  Process job(command);
  const Outcome outcome = outcome_of(job).value_or(Outcome{-1, "", "it hangs"});
  SCOPED_TRACE(::testing::PrintToString(command) + outcome.err);
  if (count_of(outcome.err, "error while loading shared libraries") > 0) return false;
  EXPECT_THAT(outcome.status, ::testing::AnyOf(0, 1));
  EXPECT_TRUE(outcome.status == 0 || count_of(outcome.err, name) > 0);
  return outcome.status == 0;
}

const Command kTwoRanks{kWeft, "run", "-n", "2", "--", "true"};

TEST_F(Limits, OnAddressSpace) {
  int worked = 0;
  for (const int mebibytes : {60, 70, 80, 90, 100, 115, 130, 160, 200, 400})
    worked +=
        expect_work_or_name(after(fmt::format("ulimit -v {}", mebibytes * 1024), kTwoRanks), "ulimit -v");
  EXPECT_GT(worked, 0);
}

TEST_F(Limits, OnDescriptors) {
  int worked = 0;
  for (const int files : {5, 8, 12, 16, 20, 24, 28, 32, 40, 48, 100})
    worked += expect_work_or_name(after(fmt::format("ulimit -n {}", files), kTwoRanks), "ulimit -n");
  EXPECT_THAT(worked, AllOf(::testing::Gt(0), ::testing::Lt(11)));
}

TEST_F(Limits, OnThreads) {
  // Root has no such limit, and a user's counts all of that user's threads.
  const Command as_stranger{"setpriv",      "--reuid",       std::to_string(2'000'000 + ::getpid()),
                            "--inh-caps",   "+dac_override", "--ambient-caps",
                            "+dac_override"};
  if (run(as_stranger + Command{"true"}).status != 0)
    GTEST_SKIP() << "this needs root, to be a user of its own";
  int worked = 0;
  for (const int threads : {1, 2, 6, 12, 16, 20, 24, 28, 32, 36, 200}) {
    worked += expect_work_or_name(as_stranger + after(fmt::format("ulimit -u {}", threads), kTwoRanks),
                                  "ulimit -u");
  }
  EXPECT_THAT(worked, AllOf(::testing::Gt(0), ::testing::Lt(11)));
}

TEST_F(Limits, RanksKeepTheLimitOnFilesThatTheirSupervisorRaises) {
  const Outcome outcome = run(after("ulimit -Sn 40", {kWeft, "run", "-n", "24", "bash", "-c", "ulimit -Sn"}));
  EXPECT_EQ(count_of(outcome.out, "40\n"), 24) << outcome.err;
}

TEST_F(Limits, OutputThatCannotBeWrittenIsAnError) {
  const Command talkers{kWeft, "run", "-n", "2", "--", "seq", "10000"};
  const std::string small_file = fmt::format("ulimit -f 8; exec >{}/out", folder.string());
  const std::vector<std::pair<Command, std::string>> cases{
      {after("exec >/dev/full", talkers), "No space left"},
      {after("exec >&-", talkers), "standard output"},
      {after(small_file, talkers), "ulimit -f"},
      {after("ulimit -f 8; exec >/dev/null",
             {kWeft, "run", "-n", "2", "--output-dir", folder, "seq", "10000"}),
       "ulimit -f"},
      {after("exec >/dev/full", {kWeft, "info"}), "No space left"},
      {after("exec >/dev/full", {kWeft, "--help"}), "cannot write"},
      {after(small_file, {kWeft, "topo", "--preset", "dgx-h100", "--format", "json"}), "ulimit -f"}};
  for (const auto& [command, words] : cases) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 1) << ::testing::PrintToString(command);
    EXPECT_THAT(outcome.err, HasSubstr(words));
  }
}

TEST_F(Limits, AReaderThatHasStalledDoesNotHoldUpSigterm) {
  const std::string pipe = folder / "pipe";
  Process job(
      after(fmt::format("mkfifo {0}; exec 3<>{0} >{0}", pipe),
            {kWeft, "run", "-n", "1", "sh", "-c", "seq 30000; touch $0; exec sleep 600", folder / "up"}));
  ASSERT_TRUE(eventually([&] { return exists(folder / "up"); }));
  ::kill(job.pid(), SIGTERM);
  EXPECT_EQ(outcome_of(job).value_or(Outcome{}).status, 128 + SIGTERM);
  EXPECT_TRUE(jobs_left_nothing());
}

TEST_F(Limits, ClosedInputAndStandardErrorAreHarmless) {
  const Command warned{"WEFT_MISSPELT=1"};
  const std::string lose_reader =
      fmt::format("mkfifo {0}; exec 3<>{0} 2>{0} 3<&- <&-", (folder / "pipe").string());
  for (const std::string& closing : {std::string("exec <&- 2>&-"), lose_reader}) {
    const Outcome outcome =
        run(after(closing, {kWeft, "run", "-n", "2", "sh", "-c", "cat && echo >&2 && $0 sums", kScenario}),
            warned);
    EXPECT_EQ(outcome.status, 0) << closing;
    EXPECT_THAT(outcome.out, HasSubstr("right sums")) << closing;
  }

  const Command job =
      warned + Command{"WEFT_TOKEN=t", "WEFT_SIZE=2",
                       fmt::format("WEFT_COORDINATOR=localhost:{}", ReservedPort(true).number())};
  Process second(after("exec <&- 2>&-", {kScenario, "sums"}), job + Command{"WEFT_RANK=1"});
  EXPECT_THAT(run(after("exec <&- 2>&-", {kScenario, "sums"}), job + Command{"WEFT_RANK=0"}).out,
              HasSubstr("right sums"));
  EXPECT_EQ(second.wait().status, 0);
}

TEST_F(Limits, ThirtyTwoRanksSplitTwoHundredTimesWithTheUsualDescriptors) {
  const Outcome outcome =
      run(after("ulimit -n 1024", {kWeft, "run", "-n", "32", kScenario, "splits", "splits=200", "steps=3"}));
  EXPECT_EQ(count_of(outcome.out, "finished among 32"), 32) << outcome.err;
}

TEST_F(Limits, AnAgentWatchesHundredsOfCommunicatorsWithFewDescriptors) {
  const Outcome outcome = run(after("ulimit -n 1024", {kWeft, "run", "-n", "8", kScenario, "splits",
                                                       "splits=130", "fault=kill", "victim=3"}));
  EXPECT_EQ(count_of(outcome.out, "blames 3"), 7) << outcome.out << outcome.err;
  EXPECT_EQ(count_of(outcome.out, "killed by signal 9"), 7);
}

}  // namespace
}  // namespace weft::testing
