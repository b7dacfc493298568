#include <csignal>
#include <set>
#include <sstream>

#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

using WeftRun = JobTest;

Command ranks_of(const std::string& script, const Command& options = {}) {
  return Command{kWeft, "run", "-n", "3"} + options + Command{"--", "sh", "-c", script};
}

TEST_F(WeftRun, NumbersTheRanksAsTorchrunDoes) {
  const Outcome outcome =
      run(ranks_of("echo $WEFT_RANK/$WEFT_SIZE $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE "
                   "$MASTER_ADDR:$MASTER_PORT"));
  EXPECT_EQ(outcome.status, 0);
  for (const std::string rank : {"0/3 0/3 0/3", "1/3 1/3 1/3", "2/3 2/3 2/3"}) {
    EXPECT_THAT(outcome.out, ContainsRegex(rank + " 127.0.0.1:[0-9]+\n"));
  }
  EXPECT_EQ(outcome.err, "");
  EXPECT_TRUE(jobs_left_nothing());
}

TEST_F(WeftRun, PassesArgumentsUntouched) {
  const Outcome outcome =
      run({kWeft, "run", "-n", "1", "--", "printf", "[%s]", "-n", "--", "$(id) *", "", "\xff"});
  EXPECT_EQ(outcome.out, "[-n][--][$(id) *][][\xff]");
}

TEST_F(WeftRun, ReplaceWinsOverTheEnvironment) {
  const Outcome outcome = run(Command{"env", "WEFT_TORCH_REPLACE=nccl"} +
                              ranks_of("echo $WEFT_TORCH_REPLACE", {"--replace", "gloo,nccl"}));
  EXPECT_EQ(outcome.out, "gloo,nccl\ngloo,nccl\ngloo,nccl\n");
}

TEST_F(WeftRun, GivesItsInputToRankZero) {
  const Outcome outcome =
      run(Command{"sh", "-c", "echo hello | \"$@\"", "sh"} + ranks_of("cat", {"--tag-output"}));
  EXPECT_EQ(outcome.out, "[0] hello\n");
}

TEST_F(WeftRun, KeepsLinesWhole) {
  const Outcome outcome = run(ranks_of(
      "r=$RANK; for i in $(seq 300); do printf $r; printf $r; echo $r; done; printf $r", {"--tag-output"}));
  std::istringstream lines(outcome.out);
  std::multiset<std::string> seen;
  for (std::string line; std::getline(lines, line);) seen.insert(line);
  EXPECT_EQ(seen.size(), 903U);
  for (const char* line : {"[0] 000", "[1] 111", "[2] 222"}) EXPECT_EQ(seen.count(line), 300U);
}

TEST_F(WeftRun, LosesNoOutputToASlowReaderAndEndsWithoutOne) {
  const Command slow{"sh", "-c", "\"$@\" | (sleep 0.5; wc -l)", "sh"};
  EXPECT_EQ(run(slow + ranks_of("seq 300000")).out, "900000\n");
  EXPECT_EQ(run(Command{"sh", "-c", "\"$@\" | head -1", "sh"} + ranks_of("exec yes")).out, "y\n");
}

TEST_F(WeftRun, WritesAFileForEachRank) {
  const Outcome outcome =
      run(ranks_of("echo out $RANK; echo err $RANK >&2", {"--output-dir", folder / "logs"}));
  EXPECT_EQ(outcome.out + outcome.err, "");
  EXPECT_EQ(contents_of(folder / "logs/rank-2.out"), "out 2\n");
  EXPECT_EQ(contents_of(folder / "logs/rank-1.err"), "err 1\n");
}

TEST_F(WeftRun, PassesOnTheFirstFailureAndEndsTheOthers) {
  const Outcome outcome = run(ranks_of("[ $WEFT_RANK = 1 ] && exit 7; exec sleep 600"));
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.err, ContainsRegex("^weft: rank 1 [^\n]*exited with status 7\n$"));
}

TEST_F(WeftRun, ForwardsSignals) {
  Process job(ranks_of("trap 'echo USR1' USR1; trap 'exit 5' TERM; echo up; while :; do sleep 0.05; done"));
  ASSERT_TRUE(has_printed(job, "up", 3));
  ::kill(job.pid(), SIGUSR1);
  ASSERT_TRUE(has_printed(job, "USR1", 3));
  ::kill(job.pid(), SIGTERM);
  EXPECT_EQ(job.wait().status, 5);
}

// The fixture looks for survivors.
TEST_F(WeftRun, NothingSurvivesTheKillOfTheLauncherOrItsSupervisor) {
  for (const bool launcher : {true, false}) {
    Process job(ranks_of("setsid -f sleep 600; echo up; exec sleep 600"));
    ASSERT_TRUE(has_printed(job, "up", 3));
    ::kill(launcher ? job.pid() : processes("supervisor").at(0), SIGKILL);
    EXPECT_EQ(job.wait().status, launcher ? 128 + SIGKILL : 1);
    EXPECT_TRUE(jobs_left_nothing());
  }
}

TEST_F(WeftRun, BadUsageExitsWithTwo) {
  const std::vector<std::pair<Command, std::string>> cases{
      {{"-n", "0", "--", "true"}, "--np"},
      {{"-n", "2"}, "name a program"},
      {{"--", "true"}, "with -n"},
      {{"-n", "2", "--", "no-such-program"}, "cannot run 'no-such-program'"},
      {{"-n", "2", "-x", "NOT_SET_HERE", "--", "true"}, "not set"},
      {{"-n", "2", "--replace", "gloo,mpi", "--", "true"}, "--replace takes gloo, nccl or gloo,nccl"},
      {{"-n", "2", "--hosts=-oProxyCommand=x", "--", "true"}, "not a host name"},
      {{"-n", "3", "--hosts", "localhost:2", "--", "true"}, "do not fit"},
      {{"--hostfile", folder / "none", "--", "true"}, "none"}};
  for (const auto& [arguments, message] : cases) {
    const Outcome outcome = run(Command{kWeft, "run"} + arguments);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(WeftRun, ADryRunShowsHostsInTheOrderOfTheirSwitches) {
  const std::string topology = write_file(
      "topology.conf", "SwitchName=a Nodes=n[1,3]\nSwitchName=b Nodes=n[2,4]\nSwitchName=top Switches=a,b\n");
  const Outcome outcome = run({kWeft, "run", "--dry-run", "--via", "srun", "-H", "n[1-4]:2", "-n", "5",
                               "--topology", topology, "true"});
  EXPECT_THAT(outcome.out, HasSubstr("n1: ranks 0-1\nn3: ranks 2-3\nn2: rank 4\nprogram: true"))
      << outcome.err;
}

TEST_F(WeftRun, AcrossHostsThroughMpirun) {
  const Cluster cluster({.hosts = 3, .slots = 2});
  SKIP_WITHOUT(cluster);
  const Outcome outcome = run(weft_run_on(
      cluster,
      {"-n", "5", "-x", "A=$(id) 'b", "--", "sh", "-c",
       "echo $RANK $LOCAL_RANK/$LOCAL_WORLD_SIZE $(hostname) $MASTER_ADDR \"$A\" \"$1\" $WEFT_TOKEN.", "sh",
       "; :"}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (const std::string place : {"0 0/2 host0", "3 1/2 host1", "4 0/1 host2"}) {
    EXPECT_THAT(outcome.out, HasSubstr(place + " host0 $(id) 'b ; : .\n"));
  }
}

TEST_F(WeftRun, AcrossHostsTheTokenIsOnNoCommandLineAndNothingSurvives) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  Process job(weft_run_on(cluster, {"--", "sh", "-c", "echo up; exec sleep 600"}));
  ASSERT_TRUE(has_printed(job, "up", 2));
  const std::string environment =
      contents_of("/proc/" + std::to_string(processes("supervisor").at(0)) + "/environ");
  ASSERT_THAT(environment, HasSubstr("WEFT_TOKEN="));
  EXPECT_THAT(processes(environment.substr(environment.find("WEFT_TOKEN=") + 11, 32)), ::testing::IsEmpty());
  ::kill(job.pid(), SIGKILL);
  EXPECT_TRUE(eventually([&] { return processes("sleep").empty() && processes("supervisor").empty(); }));
}

TEST_F(WeftRun, AHostThatDoesNotStartIsNamed) {
  const Cluster cluster({});
  SKIP_WITHOUT(cluster);
  const Outcome outcome = run(cluster.on_head({kWeft, "run", "-H", "host0:1,host7:1", "true"}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ContainsRegex("no supervisor has reported from host.*7"));
}

}  // namespace
}  // namespace weft::testing
