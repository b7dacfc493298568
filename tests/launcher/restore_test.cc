// weft run --respawn and weft_restore.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <csignal>
#include <random>

#include "support/median.h"
#include "support/text.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

class Restore : public JobTest {
 protected:
  void TearDown() override {
    job.reset();
    cluster.reset();
    JobTest::TearDown();
  }

  // On the cluster, if there is one.
  void start(int ranks, const Command& scenario = {}, int respawns = 10'000) {
    ranks_ = ranks;
    const Command words = Command{"-n", std::to_string(ranks), "--respawn", std::to_string(respawns)} +
                          Command{program, "heal", "pace_ms=2", "until=" + (folder / "end").string(),
                                  "ping=" + write_file("ping", "")} +
                          scenario;
    job.emplace(cluster ? weft_run_on(*cluster, words) : Command{kWeft, "run"} + words,
                Command{"WEFT_HOST_TIMEOUT=5"});
    ASSERT_TRUE(is_whole());
  }

  // Whether all ranks make a step after this moment, and so have the state.
  bool is_whole() {
    std::ofstream(folder / "ping", std::ios::app) << '.';
    return has_printed(*job, fmt::format("pong {}\n", ++pings_), ranks_);
  }

  std::vector<std::string> last_line_with(const std::string& part) const {
    const std::string output = "\n" + job->output_so_far();
    const size_t at = output.rfind("\n" + part) + 1;
    const std::vector<std::string_view> words =
        split(std::string_view(output).substr(at, output.find('\n', at) - at));
    return {words.begin(), words.end()};
  }
  int pid_of(int rank) const { return std::stoi(last_line_with(fmt::format("{} starts as", rank)).at(4)); }
  double time_of(int rank, const char* event) const {
    return std::stod(last_line_with(fmt::format("{} {}", rank, event)).back());
  }
  int starts() const { return count_of(job->output_so_far(), " starts as "); }

  // Returns once each has started again.
  void kill_ranks(const std::vector<int>& ranks, Seconds apart = {}) {
    std::vector<int> pids;
    for (const int rank : ranks) {
      ::kill(pids.emplace_back(pid_of(rank)), SIGKILL);
      let_pass(apart);
    }
    for (size_t index = 0; index < ranks.size(); ++index) await_successor(ranks[index], pids[index]);
  }
  void await_successor(int rank, int pid) const {
    ASSERT_TRUE(eventually([&] { return pid_of(rank) != pid; })) << job->output_so_far();
  }
  // As a crash of the host does.
  void kill_host_of(int rank) {
    const int pid = pid_of(rank);
    const std::string stat = contents_of(fmt::format("/proc/{}/stat", pid));
    ::kill(std::stoi(std::string(split(stat).at(3))), SIGKILL);
    await_successor(rank, pid);
  }

  Outcome finish() {
    write_file("end", "");
    const Outcome outcome = outcome_of(*job).value_or(Outcome{-1, job->output_so_far(), "a hang"});
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    EXPECT_EQ(count_of(outcome.out, "has the right weights"), ranks_) << outcome.err;
    return outcome;
  }

  std::optional<Cluster> cluster;
  std::optional<Process> job;
  std::string program = kScenario;

 private:
  int ranks_ = 0;
  int pings_ = 0;
};

// It prints how long a restore takes.
TEST_F(Restore, ALostRankKeepsItsNumberAndNoSurvivorRestarts) {
  start(8);
  std::vector<double> times;
  for (int loss = 0; loss < setting("RESTORE_LOSSES", 3); ++loss) {
    const int victim = 3 * loss % 8;
    kill_ranks({victim});
    ASSERT_TRUE(is_whole());
    EXPECT_EQ(starts(), 8 + loss + 1);
    double last = 0;
    for (int rank = 0; rank < 8; ++rank) last = std::max(last, time_of(rank, "is whole"));
    times.push_back(1e3 * (last - time_of(victim, "starts as")));
  }
  fmt::print("from weft_init until all are whole: median {:.0f} ms, longest {:.0f} ms\n", upper_median(times),
             std::ranges::max(times));
  EXPECT_THAT(run({kWeft, "status", "--format", "json"}).out, HasSubstr(R"("times_replaced": )"));
  EXPECT_THAT(finish().err,
              AllOf(HasSubstr("replacing rank 3"), ContainsRegex("verdict: rank 0 .* killed by signal 9")));
}

TEST_F(Restore, ALossDuringARestoreIsHandled) {
  start(4);
  const int first = pid_of(1);
  ::kill(pid_of(2), SIGSTOP);  // so that the restore cannot end
  ::kill(first, SIGKILL);
  await_successor(1, first);
  kill_ranks({1, 2});
  ASSERT_TRUE(is_whole());
  EXPECT_EQ(starts(), 7);
  finish();
}

TEST_F(Restore, ARankThatHangsIsKilledAndReplaced) {
  start(3, {"timeout=3", "victim=1", "fault=sleep", "when=" + (folder / "now").string()});
  const int pid = pid_of(1);
  write_file("now", "");
  await_successor(1, pid);
  EXPECT_NE(::kill(pid, 0), 0);
  ASSERT_TRUE(is_whole());
  EXPECT_THAT(finish().err, ContainsRegex("rank 1 .* is alive but has not entered"));
}

TEST_F(Restore, ALossBeyondTheReplacementsAllowedEndsTheJob) {
  start(3, {}, 1);
  kill_ranks({2});
  ASSERT_TRUE(is_whole());
  ::kill(pid_of(1), SIGKILL);
  const Outcome outcome = outcome_of(*job).value_or(Outcome{});
  EXPECT_NE(outcome.status, 0);
  EXPECT_EQ(count_of(outcome.out, "rank 1 cannot be replaced, since the job has had its 1 replacement"), 2)
      << outcome.out;
}

TEST_F(Restore, IsRefusedWithoutRespawn) {
  const Outcome outcome =
      run({kWeft, "run", "-n", "3", "--keep-going", kScenario, "heal", "victim=1", "fault=exit"});
  EXPECT_NE(outcome.status, 0);
  EXPECT_EQ(count_of(outcome.out, "only `weft run --respawn` replaces ranks"), 2) << outcome.out;
}

TEST_F(Restore, AJobThatDoesNotRestoreStillFails) {
  const Outcome outcome =
      run({kWeft, "run", "-n", "3", "--respawn", "1", kScenario, "loop", "victim=1", "fault=exit"});
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.err, Not(HasSubstr("replacing")));
}

TEST_F(Restore, ALateRankThatGoesOnWithTheOthersIsNotEnded) {
  EXPECT_EQ(count_of(run({kWeft, "run", "-n", "2", kScenario, "late-once", "timeout=2"}).out, "saved"), 2);
}

TEST_F(Restore, AHostThatVanishesIsReplacedByASpare) {
  cluster.emplace(ClusterShape{.hosts = 3, .slots = 2});
  SKIP_WITHOUT(*cluster);
  start(4);
  const int pid = pid_of(0);
  cluster->cut("host0");
  await_successor(0, pid);
  ASSERT_TRUE(is_whole());
  EXPECT_EQ(starts(), 6);
  EXPECT_THAT(finish().err, ContainsRegex("replacing rank 1, on [^\n]*2\n"));
  cluster->mend("host0");
}

TEST_F(Restore, ASpareThatLacksTheProgramIsPassedOver) {
  cluster.emplace(ClusterShape{.hosts = 4, .slots = 2});
  SKIP_WITHOUT(*cluster);
  const std::filesystem::path installed = folder / "installed";
  std::filesystem::create_directory(installed);
  program = installed / "scenario";
  std::filesystem::create_symlink(kScenario, program);
  cluster->configure(2, "mount -t tmpfs tmpfs " + installed.string());
  start(4);
  const int pid = pid_of(0);
  cluster->cut("host0");
  await_successor(0, pid);
  ASSERT_TRUE(is_whole());
  EXPECT_THAT(finish().err, AllOf(ContainsRegex("warning: on host2: [^\n]*scenario"),
                                  HasSubstr("replacing rank 1, on host3\n")));
  cluster->mend("host0");
}

TEST_F(Restore, TheNicOfALostHostKeepsNoRate) {
  cluster.emplace(ClusterShape{.hosts = 3, .slots = 2});
  SKIP_WITHOUT(*cluster);
  start(4);
  const auto rate_of = [&](const std::string& host) {
    const auto status =
        nlohmann::json::parse(run(cluster->on_head({kWeft, "status", "--format", "json"})).out);
    for (const auto& nic : status.at("nics")) {
      if (nic.at("host") == host) return nic.at("sent_bytes_per_s").get<double>();
    }
    return -1.0;
  };
  ASSERT_TRUE(eventually([&] { return rate_of("host0") > 0; }));
  cluster->cut("host0");
  EXPECT_TRUE(eventually([&] { return rate_of("host2") > 0; }));
  EXPECT_EQ(rate_of("host0"), 0);
  finish();
  cluster->mend("host0");
}

TEST_F(Restore, AHostThatVanishesWithoutASpareEndsTheJob) {
  cluster.emplace(ClusterShape{.hosts = 2, .slots = 2});
  SKIP_WITHOUT(*cluster);
  start(4);
  cluster->cut("host1");
  const Outcome outcome = outcome_of(*job).value_or(Outcome{});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("Name spare hosts in the hostfile"));
  cluster->mend("host1");
}

// RESTORE_LOSSES and SOAK_SEED make it a long one.
TEST_F(Restore, SeededLossesOnTwoHostsEndWithTheRightWeights) {
  cluster.emplace(ClusterShape{.hosts = 2, .slots = 2});
  SKIP_WITHOUT(*cluster);
  start(4, {"count=3000"});
  std::mt19937 random(setting("SOAK_SEED", 1));
  std::map<std::string, int> kinds;
  for (int losses = 0; losses < setting("RESTORE_LOSSES", 12); ++losses) {
    let_pass(Seconds(1e-5 * static_cast<double>(random() % 1000)));
    const int victim = static_cast<int>(random() % 4);
    const Seconds soon(1e-4 * static_cast<double>(random() % 600));
    const unsigned kind = random() % 8;
    if (kind == 0) {
      kill_host_of(victim);
    } else if (kind == 1) {
      kill_ranks({victim}, soon);
      kill_ranks({victim});
    } else {
      kill_ranks(kind == 2 ? std::vector{victim, (victim + 1) % 4} : std::vector{victim}, soon);
    }
    ++kinds[std::array{"a host", "a rank and its replacement", "two ranks", "a rank"}.at(std::min(kind, 3U))];
    ASSERT_TRUE(is_whole()) << job->output_so_far();
  }
  for (const auto& [kind, count] : kinds) fmt::print("{:5} {}\n", count, kind);
  finish();
}

using GpuRestore = Restore;

TEST_F(GpuRestore, SeededLossesEndWithTheRightWeights) {
  if (run({kScenario, "has-gpu"}).status != 0) GTEST_SKIP() << "this needs a GPU";
  start(3, {"gpu=1", "count=100000"});
  std::mt19937 random(setting("SOAK_SEED", 1));
  for (int losses = 0; losses < setting("RESTORE_LOSSES", 2); ++losses) {
    let_pass(Seconds(1e-5 * static_cast<double>(random() % 3000)));
    kill_ranks({static_cast<int>(random() % 3)});
    ASSERT_TRUE(is_whole()) << job->output_so_far();
  }
  finish();
}

}  // namespace
}  // namespace weft::testing
