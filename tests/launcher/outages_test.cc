// Jobs on pretend hosts whose network fails, or whose launcher does.
#include <fmt/format.h>

#include <csignal>
#include <map>
#include <sstream>

#include "support/text.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

constexpr Seconds kHostTimeout{3};

class NetworkOutage : public JobTest {
 protected:
  void SetUp() override {
    JobTest::SetUp();
    cluster = std::make_unique<Cluster>(ClusterShape{});
    SKIP_WITHOUT(*cluster);
  }
  void TearDown() override {
    job.reset();
    cluster.reset();
    JobTest::TearDown();
  }

  // Two ranks that sum until finish().
  void start(const Command& options = {}, const Command& scenario = {}, Seconds host_timeout = kHostTimeout) {
    job = std::make_unique<Process>(weft_run_on(*cluster, options + loop() + scenario),
                                    Command{fmt::format("WEFT_HOST_TIMEOUT={}", host_timeout.count())});
    ASSERT_TRUE(has_printed(*job, "running", 2));
  }
  // Two ranks that have no communicator, and wait for the same file.
  void start_without_a_data_path(const Command& options, const Command& environment) {
    const Command idle{"sh", "-c", "echo running; until [ -e $0 ]; do sleep 0.1; done", folder / "end"};
    job = std::make_unique<Process>(weft_run_on(*cluster, options + idle), environment);
    ASSERT_TRUE(has_printed(*job, "running", 2));
  }
  Command loop() const {
    return {kScenario, "loop", "running=2", "pace_ms=10", "until=" + (folder / "end").string()};
  }

  Outcome finish() const {
    write_file("end", "");
    const Outcome outcome = outcome_of(*job).value_or(Outcome{-1});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(count_of(outcome.out, "finished among 2"), 2);
    return outcome;
  }

  // Stands in for mpirun, which ends the supervisors itself when the launcher or one of them dies.
  Command via_a_starter_that_ends_nothing() const {
    std::string script = "#!/bin/sh\n[ $1 = --version ] && exit\n";
    for (const int host : {0, 1})
      script += fmt::format("{} &\n",
                            join(cluster->on(host, {kWeft, "supervisor", fmt::format("host{}", host)}), " "));
    const std::string path = write_file("starter", script + "wait\n");
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return {"--via", path};
  }

  std::vector<int> ranks() const { return processes_named(folder, {"scenario"}); }
  std::vector<int> supervisors() const { return processes_named(folder, {"weft"}, job->pid()); }
  bool has_directory() const { return !std::filesystem::is_empty(folder / "jobs"); }

  std::unique_ptr<Cluster> cluster;
  std::unique_ptr<Process> job;
};

TEST_F(NetworkOutage, OfTheLauncherAloneCostsAWarningAndNoOutputHoweverLong) {
  // A rank that had to wait with its output would make the other time out.
  start({}, {"chatter=4000", "timeout=4"});
  set_head_reachable(*cluster, false);
  let_pass(Seconds(7));
  set_head_reachable(*cluster, true);
  const Outcome outcome = finish();
  EXPECT_THAT(outcome.err, ContainsRegex("^weft: warning: host host.0-1. has not answered [^\n]*\n"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("verdict")));
  std::map<int, int> last_step;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string_view> words = split(line);
    if (words.at(0) != "step") continue;
    ASSERT_EQ(to_integer(words.at(1)), ++last_step[to_integer(words.at(3)).value_or(-1)]);
  }
  EXPECT_EQ(last_step[0], last_step[1]);
}

TEST_F(NetworkOutage, OfOneHostsControlPathLosesNoHostWhileDataFlows) {
  start();
  cluster->configure(1, "ip route add blackhole 10.77.0.254");
  // The 5 s until the warning count only from the first heartbeat that goes unanswered.
  let_pass(3 * kHostTimeout);
  cluster->configure(1, "ip route del blackhole 10.77.0.254");
  EXPECT_THAT(finish().err, AllOf(HasSubstr("warning: host host1 has not"), Not(HasSubstr("host0"))));
}

TEST_F(NetworkOutage, OfTheLauncherLeavesEachHostTimeToRedialThoughNoDataPathJoinsThem) {
  ASSERT_NO_FATAL_FAILURE(start_without_a_data_path({}, {"WEFT_HOST_TIMEOUT=6"}));
  set_head_reachable(*cluster, false);
  cluster->configure(1, "ip route add blackhole 10.77.0.254");
  let_pass(Seconds(8));
  set_head_reachable(*cluster, true);
  let_pass(Seconds(2.5));
  cluster->configure(1, "ip route del blackhole 10.77.0.254");
  write_file("end", "");
  const Outcome outcome = outcome_of(*job).value_or(Outcome{-1});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(NetworkOutage, OfAHostWithoutADataPathLosesItInTimeThoughTheOthersHaveFinished) {
  ASSERT_NO_FATAL_FAILURE(
      start_without_a_data_path({"--keep-going"}, {"WEFT_HOST_TIMEOUT=6", "WEFT_TIMEOUT=3600"}));
  cluster->configure(1, "ip route add blackhole 10.77.0.254");
  let_pass(Seconds(1));
  write_file("end", "");
  const Outcome outcome = outcome_of(*job).value_or(Outcome{-1});
  EXPECT_GT(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("host1"), Not(HasSubstr("host0"))));
}

TEST_F(NetworkOutage, OfAHostsControlPathIsWaitedOutAfterItsPeersHaveFinished) {
  start();
  cluster->configure(1, "ip route add blackhole 10.77.0.254");
  write_file("end", "");
  let_pass(3 * kHostTimeout);
  cluster->configure(1, "ip route del blackhole 10.77.0.254");
  finish();
}

TEST_F(NetworkOutage, OfAHostsControlPathLeavesItsLateRankTheOnlyCulprit) {
  cluster = nullptr;
  cluster = std::make_unique<Cluster>(ClusterShape{.slots = 2});
  start({}, {"timeout=3", "victim=3", "fault=sleep", "when=" + (folder / "now").string()}, Seconds(60));
  ASSERT_TRUE(has_printed(*job, "running", 4));
  cluster->configure(1, "ip route add blackhole 10.77.0.254");
  write_file("now", "");
  EXPECT_TRUE(has_printed(*job, "blames 3", 2));
  cluster->configure(1, "ip route del blackhole 10.77.0.254");
}

TEST_F(NetworkOutage, OfAWholeHostIsWaitedOut) {
  start({}, {}, Seconds(60));
  cluster->cut("host1");
  let_pass(Seconds(5.5));
  cluster->mend("host1");
  EXPECT_THAT(finish().err, Not(HasSubstr("verdict")));
}

TEST_F(NetworkOutage, ThatResetsConnectionsLeavesTheJobItsDirectory) {
  if (!is_installed("nft")) GTEST_SKIP() << "nftables is not installed";
  start(via_a_starter_that_ends_nothing(), {}, Seconds(60));
  cluster->configure(1,
                     "nft 'add table ip m; add chain ip m o { type filter hook output priority 0; };"
                     "add rule ip m o ip daddr 10.77.0.254 meta l4proto tcp reject with tcp reset'");
  let_pass(Seconds(3));
  EXPECT_TRUE(has_directory());
  cluster->configure(1, "nft delete table ip m");
  finish();
}

TEST_F(NetworkOutage, OnBothPathsEndsTheRanksOnBothSides) {
  start();
  const Deadline no_sooner(kHostTimeout);
  cluster->cut("host1");
  ASSERT_TRUE(has_printed(*job, "0 blames 1", 1));
  EXPECT_TRUE(no_sooner.expired());
  EXPECT_THAT(outcome_of(*job).value_or(Outcome{}).err, HasSubstr("verdict: host host1 cannot be reached"));
  EXPECT_TRUE(eventually([&] { return ranks().empty() && supervisors().empty(); }));
}

TEST_F(NetworkOutage, OfTheCoordinatorsHostFailsTheOthersCalls) {
  const Command indexed{"WEFT_COORDINATOR=host0:29400", "WEFT_TOKEN=" + std::string(32, 't'), "WEFT_SIZE=2",
                        "WEFT_HOST_TIMEOUT=2"};
  Process first(cluster->on(0, loop()), indexed + Command{"WEFT_RANK=0"});
  Process second(cluster->on(1, loop()), indexed + Command{"WEFT_RANK=1"});
  ASSERT_TRUE(has_printed(second, "running", 1));
  cluster->cut("host0");
  EXPECT_THAT(second.wait().out, HasSubstr("has reached neither the job's coordinator nor a peer"));
  EXPECT_THAT(first.wait().out, HasSubstr("host host1 cannot be reached"));
}

TEST_F(NetworkOutage, IsNotAwaitedForASupervisorThatHasDied) {
  start(via_a_starter_that_ends_nothing(), {}, Seconds(1000));
  for (const int pid : supervisors()) {
    if (count_of(contents_of(fmt::format("/proc/{}/cmdline", pid)), "host1") > 0) ::kill(pid, SIGKILL);
  }
  const Outcome outcome = outcome_of(*job).value_or(Outcome{});
  EXPECT_THAT(outcome.out, HasSubstr("0 blames 1"));
  EXPECT_THAT(outcome.err, ContainsRegex("rank 1 [^\n]* was lost with its host's supervisor"));
}

TEST_F(NetworkOutage, HidesTheLaunchersDeathUntilItsPortRefusesForTheHostTimeout) {
  start(via_a_starter_that_ends_nothing());
  set_head_reachable(*cluster, false);
  ::kill(job->pid(), SIGKILL);
  let_pass(2 * kHostTimeout);
  EXPECT_EQ(ranks().size(), 2U);
  const Deadline no_sooner(kHostTimeout);
  set_head_reachable(*cluster, true);
  EXPECT_TRUE(eventually([&] { return ranks().size() < 2; }));
  EXPECT_TRUE(no_sooner.expired());
  EXPECT_TRUE(eventually([&] { return ranks().empty() && supervisors().empty(); }));
  EXPECT_TRUE(jobs_left_nothing());
}

TEST_F(NetworkOutage, DoesNotHoldUpSigterm) {
  start({}, {}, Seconds(1000));
  set_head_reachable(*cluster, false);
  ::kill(job->pid(), SIGTERM);
  EXPECT_EQ(outcome_of(*job).value_or(Outcome{}).status, 1);
}

TEST_F(NetworkOutage, IsNoneOfOpenMpisBusiness) {
  start();
  const Outcome sockets = run(cluster->on(1, {"ss", "-Htnop", "dst", "10.77.0.254"}));
  EXPECT_THAT(sockets.out, AllOf(ContainsRegex("orted|prted"), Not(HasSubstr("keepalive"))));
  finish();
}

using Suspension = NetworkOutage;

TEST_F(Suspension, OfTheHostsOrOfTheLauncherCountsAgainstNothing) {
  start({}, {"chatter=4000", "timeout=4"});
  std::vector<int> on_hosts = ranks();
  std::ranges::copy(supervisors(), std::back_inserter(on_hosts));
  for (const std::vector<int>& suspended : {on_hosts, std::vector{job->pid()}}) {
    signal_all(suspended, SIGSTOP);
    let_pass(Seconds(5));
    signal_all(suspended, SIGCONT);
    let_pass(Seconds(0.2));
  }
  EXPECT_THAT(finish().err, ::testing::Not(::testing::HasSubstr("weft")));  // mpirun has warnings of its own
}

}  // namespace
}  // namespace weft::testing
