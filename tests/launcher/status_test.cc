#include <csignal>

#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

using Status = JobTest;

const Command kJob{kWeft, "run", "-n", "4", kScenario, "loop"};

Outcome status(const Command& options = {}) { return run(Command{kWeft, "status"} + options); }

TEST_F(Status, ShowsAHangWhileItLastsAndAfterSigterm) {
  Process job(kJob + Command{"fault=sleep", "victim=2"});
  ASSERT_TRUE(eventually([] { return count_of(status().out, "waiting: rank 2") == 1; }));
  const Outcome running = status();
  EXPECT_EQ(running.status, 0);
  EXPECT_THAT(running.out, AllOf(ContainsRegex("ranks 0-1,3 on [^\n]*: in host call 6, all_reduce"),
                                 ContainsRegex("rank 2 on [^\n]*: after host call 5")));

  ::kill(job.pid(), SIGTERM);
  const Outcome ended = job.wait();
  EXPECT_EQ(ended.status, 128 + SIGTERM);
  EXPECT_THAT(ended.err, AllOf(HasSubstr("told to end: rank 2"), Not(HasSubstr("verdict"))));
  EXPECT_THAT(status().out, AllOf(HasSubstr("terminated"), HasSubstr("waiting: rank 2")));
}

TEST_F(Status, ExplainsAFailureAfterwardsAndExportsItsCalls) {
  EXPECT_THAT(run(kJob + Command{"fault=exit", "victim=3"}).err, HasSubstr("weft status 2"));
  const Outcome outcome = status({"--format", "json", "--trace", folder / "trace.json"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr(R"("cause": "died")"), HasSubstr("exited with status 7 after host call 5")));
  const std::string trace = contents_of(folder / "trace.json");
  EXPECT_EQ(count_of(trace, R"("name":"all_reduce)"), 3 * 6 + 5);
  EXPECT_EQ(count_of(trace, R"("completed":false)"), 3);
  EXPECT_THAT(status({"--list"}).out, ContainsRegex("^[-0-9a-f]+  failed\n$"));
}

TEST_F(Status, TheLogTellsOfPlansOnceAndAtDebugOfEveryCall) {
  const Command job{kWeft, "run", "-n", "3", kScenario, "loop", "steps=5"};
  EXPECT_EQ(run(job).err, "");
  const std::string info = run(job, {"WEFT_LOG=INFO"}).err;
  EXPECT_EQ(count_of(info, "'data', on host memory: 3 ranks on 1 host"), 1) << info;
  EXPECT_EQ(count_of(info, "'data': all_reduce(count=4, int32, sum) on host memory runs by "), 1);
  EXPECT_EQ(count_of(run(job, {"WEFT_LOG=debug"}).err, "'data': host all_reduce(count=4"), 3 * 5);
}

TEST_F(Status, AnUnknownSettingIsWarnedOfOnceAJob) {
  EXPECT_EQ(run({kWeft, "run", "-n", "4", kScenario, "sums"}, {"WEFT_TIMEUOT=5"}).err,
            "weft: warning: WEFT_TIMEUOT is not a setting; did you mean WEFT_TIMEOUT?\n");
}

TEST(Profiler, SeesARangeForEachCall) {
  const std::string profiler = WEFT_BIN_DIR "/../lib/libstand_in_profiler.so";
  if (!std::filesystem::exists(profiler)) GTEST_SKIP() << "this build has no NVTX";
  EXPECT_EQ(
      count_of(run({kScenario, "sums"}, {"NVTX_INJECTION64_PATH=" + profiler}).out, "<weft_all_reduce>"), 2);
}

TEST_F(Status, RefusesWhatIsNoRecord) {
  EXPECT_THAT(status().err, HasSubstr("no job is running"));
  EXPECT_THAT(status({"no-such-job"}).err, HasSubstr("there is no job"));
  for (const char* text : {"", "{", "[]", "{}", R"({"format":"weft-check","version":1})",
                           R"({"format":"weft-record","version":2})",
                           R"({"format":"weft-record","version":1,"members":[{"rank":5,"size":1}]})"}) {
    const Outcome outcome = status({write_file("record.json", text)});
    EXPECT_EQ(outcome.status, 2) << text;
    EXPECT_THAT(outcome.err, HasSubstr("record.json"));
  }
}

}  // namespace
}  // namespace weft::testing
