// Real jobs that hang or lose ranks.
#include <fmt/format.h>

#include <csignal>
#include <sstream>

#include "support/socket/tcp.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

Command weft_run(int ranks, const Command& options = {}) {
  return Command{kWeft, "run", "-n", std::to_string(ranks)} + options;
}

// Each of `ranks` ranks has the error, and the launcher says it once.
void expect_verdict(const Outcome& outcome, int ranks, const std::string& pattern) {
  SCOPED_TRACE(outcome.out + outcome.err);
  std::istringstream lines(outcome.out);
  int errors = 0;
  for (std::string line; std::getline(lines, line);) {
    if (count_of(line, " blames ") == 0) continue;
    ++errors;
    EXPECT_THAT(line, ContainsRegex(pattern));
  }
  EXPECT_EQ(errors, ranks);
  EXPECT_EQ(count_of(outcome.err, "weft: verdict: "), 1);
  EXPECT_THAT(outcome.err, ContainsRegex("weft: verdict: [^\n]*" + pattern));
}

void expect_survivors(const Outcome& outcome, int survivors) {
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_EQ(count_of(outcome.out, fmt::format("finished among {}\n", survivors)), survivors);
}

// Eight ranks, on one host or on two.
class Hangs : public JobTest, public ::testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    JobTest::SetUp();
    if (GetParam() == 1) return;
    cluster_.emplace(ClusterShape{.slots = 4});
    SKIP_WITHOUT(*cluster_);
  }
  void TearDown() override {
    cluster_.reset();
    JobTest::TearDown();
  }

  Command job_of(const Command& arguments, int ranks = 8) const {
    return cluster_ ? weft_run_on(*cluster_, Command{"-n", std::to_string(ranks)} + arguments)
                    : weft_run(ranks, arguments);
  }
  Outcome play(const Command& scenario, const Command& options = {}) const {
    return run(job_of(options + Command{"--", kScenario} + scenario));
  }
  Outcome status() const {
    return run(cluster_ ? cluster_->on(1, {kWeft, "status"}) : Command{kWeft, "status"});
  }

 private:
  std::optional<Cluster> cluster_;
};
INSTANTIATE_TEST_SUITE_P(Hosts, Hangs, ::testing::Values(1, 2), ::testing::PrintToStringParamName());

TEST_P(Hangs, ARankThatNeverComesIsAliveButNotInTheCall) {
  expect_verdict(
      play({"loop", "fault=sleep", "victim=5", "timeout=3"}), 7,
      "rank 5 .pid [0-9]+ on .* is alive but has not entered host call 6, .* of communicator 'data'");
}

TEST_P(Hangs, AStoppedRankIsTheOneRootCauseInAGrid) {
  const Outcome outcome = play({"grid", "fault=stop", "victim=6", "timeout=3"});
  expect_verdict(outcome, 7, "(rank|process) 6[ ,][^;]* is stopped");
  EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr("is alive")));
}

TEST_P(Hangs, AKilledRankIsNamedWithItsSignal) {
  const Outcome outcome = play({"loop", "fault=kill", "victim=6", "count=100000", "after_us=200"});
  expect_verdict(outcome, 7, "rank 6 .pid [0-9]+ on .* was killed by signal 9");
  EXPECT_EQ(count_of(outcome.out, "blames 6"), 7);
  EXPECT_EQ(outcome.status, 128 + SIGKILL);
}

TEST_P(Hangs, ARankThatNeverStartsIsListed) {
  // Rank 0, on which all depend, gives up first.
  const auto without_rank_6 = [&](const std::string& instead) {
    return job_of({"sh", "-c",
                   "[ $RANK = 6 ] && " + instead + "; [ $RANK = 0 ] || sleep 0.5; exec \"$0\" sums",
                   kScenario});
  };
  EXPECT_EQ(count_of(run(without_rank_6("exit")).err, "rank 6 exited with status 0"), 7);
  const Outcome outcome = run(without_rank_6("exec sleep 4"), {"WEFT_TIMEOUT=2"});
  EXPECT_EQ(count_of(outcome.err, "1 of 8 ranks did not reach weft_init: rank 6"), 7) << outcome.err;
}

// The deadline is beyond the test's own.
TEST_P(Hangs, AbortNeedsNoPeer) {
  const Outcome outcome = play({"abort", "fault=kill", "victim=2", "timeout=1000"}, {"--keep-going"});
  EXPECT_EQ(count_of(outcome.out, "both calls have ended"), 7) << outcome.out << outcome.err;
}

TEST_P(Hangs, ARankThatIsAlwaysLateIsNamedAndAKilledJobLeavesNothing) {
  Process job(job_of({kScenario, "loop", "victim=5", "late_ms=4"}));
  ASSERT_TRUE(has_printed(job, "running", 8));
  std::string text;
  EXPECT_TRUE(eventually([&] { return count_of(text = status().out, "late: rank 5") == 1; })) << text;
  EXPECT_EQ(count_of(text, "late: "), 1);
  ::kill(job.pid(), SIGKILL);
  EXPECT_TRUE(eventually([&] { return processes(kScenario).empty() && processes("supervisor").empty(); }));
  EXPECT_TRUE(jobs_left_nothing());
}

TEST_P(Hangs, APostedReceiveDoesNotExcuseARankThatIsStuck) {
  const Outcome outcome = play({"posted", "victim=5", "timeout=3"});
  expect_verdict(outcome, 7, "rank 5 .pid [0-9]+ on .* is alive but has not entered host call 1, barrier");
  EXPECT_EQ(count_of(outcome.out, "blames 5"), 7);
}

TEST_P(Hangs, AMismatchIsSaidOnce) {
  expect_verdict(play({"loop", "fault=mismatch", "victim=4"}), 8, "rank 4 .* called all_reduce.count=5");
}

TEST_P(Hangs, SurvivorsGoOnWithoutRankZeroAndThenWithoutAnother) {
  expect_survivors(
      play({"loop", "fault=kill", "victim=0", "second=5", "second_us=2000", "survivors=6"}, {"--keep-going"}),
      6);
}

using Verdicts = JobTest;

TEST_F(Verdicts, ACycleIsADeadlock) {
  expect_verdict(run(weft_run(3, {kScenario, "ring", "timeout=2"})), 3,
                 "deadlock: .*rank . .*rank . .*rank . ");
  const Outcome outcome = run(weft_run(3, {WEFT_BIN_DIR "/deadlock"}), {"WEFT_TIMEOUT=3"});
  EXPECT_EQ(count_of(outcome.err, "verdict: "), 1) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("verdict: deadlock"), HasSubstr("'gradients'"),
                                 HasSubstr("'metrics'"), HasSubstr("rank 0")));
}

TEST_F(Verdicts, NoneIsGivenToThirtyTwoRanksOnFewCores) {
  const Outcome outcome =
      run(weft_run(32, {kScenario, "loop", "steps=100", "fault=sleep", "victim=3", "seconds=2"}));
  expect_survivors(outcome, 32);
  EXPECT_EQ(outcome.err, "");
  EXPECT_TRUE(jobs_left_nothing());
}

TEST_F(Verdicts, AppearUnderMpirunToo) {
  if (!is_installed("mpirun")) GTEST_SKIP() << "Open MPI is not installed";
  const Outcome outcome =
      run({"mpirun", "--oversubscribe", "-n", "3", kScenario, "loop", "fault=stop", "victim=0", "timeout=2"});
  EXPECT_THAT(outcome.err, ContainsRegex("verdict: rank 0 .* is stopped"));
}

TEST_F(Verdicts, AHostBehindAFirewallIsNamedAndLeftBehind) {
  const Cluster cluster({.hosts = 3, .slots = 2});
  SKIP_WITHOUT(cluster);
  if (!is_installed("nft")) GTEST_SKIP() << "nftables is not installed";
  Process job(weft_run_on(cluster, {"--keep-going", kScenario, "loop", "survivors=4"}),
              {"WEFT_HOST_TIMEOUT=3"});
  ASSERT_TRUE(has_printed(job, "running", 6));
  cluster.configure(
      2,
      "nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; policy drop; };"
      "add chain inet cut out { type filter hook output priority 0; policy drop; }'");
  const Outcome outcome = job.wait();
  expect_verdict(outcome, 4, "host host2 cannot be reached");
  expect_survivors(outcome, 4);
}

TEST_F(Verdicts, ALinkThatOnlyTheDataTakesIsNamedWithBothEnds) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  if (!is_installed("nft")) GTEST_SKIP() << "nftables is not installed";
  Process job(weft_run_on(cluster, {kScenario, "loop", "timeout=3"}), {"WEFT_HOST_TIMEOUT=1"});
  ASSERT_TRUE(has_printed(job, "running", 2));
  cluster.configure(1,
                    "nft 'add table inet cut; add chain inet cut in { type filter hook input priority 0; };"
                    "add rule inet cut in ip saddr 10.77.0.1 drop'");
  expect_verdict(job.wait(), 2, "on host.. cannot be reached from rank . .pid [0-9]+ on host");
}

// Four ranks: on Weft's kernels, or each as a host of its own with NCCL between them.
class GpuHangs : public JobTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    JobTest::SetUp();
    if (run({kScenario, "has-gpu"}).status != 0) GTEST_SKIP() << "this needs a GPU, and a build with CUDA";
  }

  static Outcome play(const Command& scenario, const Command& options = {}) {
    // NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
    const Command apart{"sh", "-c",
                        "WEFT_HOST_ID=$RANK NCCL_HOSTID=$RANK NCCL_SOCKET_IFNAME=lo UCX_NET_DEVICES=lo "
                        "WEFT_ALGORITHM=nccl exec \"$@\"",
                        "sh"};
    return run(weft_run(4, options) + (GetParam() == "nccl" ? apart : Command{}) + Command{kScenario} +
               scenario + Command{"gpu=1"});
  }
};
INSTANTIATE_TEST_SUITE_P(, GpuHangs, ::testing::Values("kernels", "nccl"),
                         [](const auto& test) { return test.param; });

TEST_P(GpuHangs, ALateRankIsToldFromAStreamThatIsHeldUp) {
  expect_verdict(play({"loop", "fault=sleep", "victim=2", "timeout=8"}), 3,
                 "rank 2 .pid [0-9]+ on .*, GPU .* is alive but has not entered CUDA call 6, all_reduce");
  expect_verdict(play({"loop", "fault=stream", "victim=2", "timeout=8"}), 3,
                 "rank 2 .*, GPU .* enqueued CUDA call 6, .* but its CUDA stream has not reached it");
}

TEST_P(GpuHangs, ARankThatDoesNotLaunchItsGraphIsLate) {
  expect_verdict(play({"loop", "graph=1", "fault=sleep", "victim=2", "timeout=8"}), 3,
                 "rank 2 .*, GPU .* is alive but has not entered a CUDA call of communicator 'data'");
}

TEST_P(GpuHangs, AMismatchIsSaidOnce) {
  expect_verdict(play({"loop", "fault=mismatch", "victim=1", "count=100000"}), 4,
                 "rank 1 .* called all_reduce.count=100001.* uses GPU ");
}

// The survivors' streams drain, and their CUDA contexts serve the next communicator.
TEST_P(GpuHangs, SurvivorsOfAKilledRankGoOn) {
  const Outcome outcome = play(
      {"loop", "fault=kill", "victim=0", "count=1000000", "after_us=5000", "survivors=3"}, {"--keep-going"});
  expect_verdict(outcome, 3, "rank 0 .pid [0-9]+ on .* was killed by signal 9");
  expect_survivors(outcome, 3);
}

class Agents : public JobTest {
 protected:
  // As an indexed job: nothing but the agent watches these ranks.
  void start(int ranks, const Command& scenario) {
    const std::string coordinator = fmt::format("WEFT_COORDINATOR=localhost:{}", ReservedPort(true).number());
    for (int rank = 0; rank < ranks; ++rank) {
      started.push_back(
          std::make_unique<Process>(Command{kScenario} + scenario,
                                    Command{coordinator, "WEFT_TOKEN=t", fmt::format("WEFT_SIZE={}", ranks),
                                            fmt::format("WEFT_RANK={}", rank)}));
    }
  }
  std::vector<std::unique_ptr<Process>> started;
};

TEST_F(Agents, OutliveTheRankThatStartedThem) {
  start(3, {"loop", "fault=kill", "victim=0", "survivors=2"});
  for (const int rank : {1, 2})
    EXPECT_THAT(started[rank]->wait().out, AllOf(HasSubstr("blames 0"), HasSubstr("finished among 2")));
}

TEST_F(Agents, SaveTheRecordsBeforeAnyRankHasItsVerdict) {
  start(3, {"loop", "fault=mismatch", "victim=1", "look_in=" + (folder / "jobs").string()});
  for (const auto& rank : started) EXPECT_THAT(rank->wait().out, HasSubstr("records: 1\n"));
}

TEST_F(Agents, CollectivesOutliveThemAndSaySoOnce) {
  start(3, {"loop", "steps=600", "victim=0", "late_ms=3"});
  ASSERT_TRUE(has_printed(*started[0], "running", 1));
  ::kill(processes(std::string("weft\0agent", 10)).at(0), SIGKILL);
  std::string errors;
  for (const auto& rank : started) {
    const Outcome outcome = rank->wait();
    EXPECT_EQ(outcome.status, 0);
    errors += outcome.err;
  }
  EXPECT_EQ(count_of(errors, "Collectives go on"), 1) << errors;
}

TEST_F(Agents, OneThatCannotStartCostsAWarning) {
  if (!is_installed("mpiexec.hydra")) GTEST_SKIP() << "MPICH is not installed";
  const Outcome outcome = run({"mpiexec.hydra", "-n", "3", kScenario, "sums"}, {"WEFT_AGENT=/no/such/weft"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(count_of(outcome.err, "Collectives go on"), 1) << outcome.err;
}

using GoingOn = JobTest;

TEST_F(GoingOn, TheExampleLosesARankAndFinishes) {
  const Outcome outcome = run(weft_run(4, {"--keep-going", WEFT_BIN_DIR "/survive_a_loss"}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "going on from step 200 with 3 ranks\ny = 3.00x + 1.00\n");
}

TEST_F(GoingOn, ALossThatNobodyRecoversFromStillFailsTheJob) {
  EXPECT_EQ(run(weft_run(3, {"--keep-going", kScenario, "loop", "fault=exit", "victim=1"})).status, 7);
}

TEST_P(Hangs, ASlowRankIsNamedOnceAndWaitedFor) {
  if (setting("SOAK_FAULTS", 0) == 0) GTEST_SKIP() << "this takes over 30 s; `./dev test soak` runs it";
  const Outcome outcome = play({"loop", "steps=10", "fault=sleep", "victim=5", "seconds=34"});
  expect_survivors(outcome, 8);
  EXPECT_THAT(outcome.err, ContainsRegex("^weft: warning: rank 5 [^\n]* is alive but [^\n]*\n$"));
}

}  // namespace
}  // namespace weft::testing
