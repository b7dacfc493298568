// Jobs on two rails, of which one is cut, loses its link or damages what it carries.
#include <fmt/format.h>

#include <map>
#include <random>
#include <span>

#include "support/text.h"
#include "tests/launcher/helpers.h"

namespace weft::testing {
namespace {

class Failover : public JobTest {
 protected:
  void TearDown() override {
    job.reset();
    cluster.reset();
    JobTest::TearDown();
  }

  void raise(int hosts, int rails = 2, const std::string& rate = "none") {
    cluster.emplace(ClusterShape{.hosts = hosts_ = hosts, .rails = rails, .rate = rate});
  }

  // The ranks check every sum.
  void start(const Command& environment = {}) {
    job.emplace(weft_run_on(*cluster, {kScenario, "stream", "until=" + (folder / "end").string(),
                                       "ping=" + write_file("ping", "")}),
                environment);
    ASSERT_TRUE(has_printed(*job, "running", hosts_)) << outcome_of(*job).value_or(Outcome{}).err;
  }

  // Returns the longest that any call has taken since the last time. Output travels by the control plane.
  Seconds longest_call() {
    std::ofstream(folder / "ping", std::ios::app) << '.';
    EXPECT_TRUE(has_printed(*job, "longest ", hosts_ * ++pings_)) << job->output_so_far();
    const std::string output = job->output_so_far();
    const std::vector<std::string_view> lines = split(output, "\n");
    double longest = 0;
    for (const std::string_view line : std::span(lines).last(std::min<size_t>(hosts_, lines.size())))
      longest = std::max(longest, std::stod(std::string(split(line).back())));
    return Seconds(longest);
  }

  // Over 1 MiB more on that rail, while the job runs.
  bool carries_data(int rail) const {
    const uint64_t before = cluster->traffic(0, rail).sent;
    return eventually([&] { return cluster->traffic(0, rail).sent > before + (1 << 20); });
  }

  // One payload byte in every `one_in`-th long packet that the host sends there, as by a bad NIC.
  void damage(int host, int rail, int one_in, int offset = 1000) const {
    cluster->configure(
        host,
        fmt::format("nft 'add table ip bad; add chain ip bad out {{ type filter hook output priority 0; }}; "
                    "add rule ip bad out oifname rail{} ip daddr != 10.77.{}.254 meta l4proto tcp "
                    "meta length > 2000 numgen inc mod {} 0 @th,{},8 set 0x5a'",
                    rail, rail, one_in, 8 * offset));
  }
  // Whether this kernel's nftables can.
  bool reject_calls_on_rail_1() const try {
    for (int host = 0; host < hosts_; ++host) {
      cluster->configure(
          host,
          "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; }; "
          "add rule ip wall in iifname rail1 tcp flags syn reject with tcp reset'");
    }
    return true;
  } catch (const std::exception&) {
    return false;
  }
  void repair(int host) const { cluster->configure(host, "nft delete table ip bad"); }

  Outcome finish() {
    write_file("end", "");
    const Outcome outcome = outcome_of(*job).value_or(Outcome{-1});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  std::optional<Cluster> cluster;
  std::optional<Process> job;

 private:
  int hosts_ = 0;
  int pings_ = 0;
};

TEST_F(Failover, TrafficLeavesACutRailAndComesBack) {
  raise(2);
  SKIP_WITHOUT(*cluster);
  start();
  ASSERT_TRUE(carries_data(0) && carries_data(1));
  cluster->cut("host1:rail1");
  let_pass(Seconds(3.5));
  EXPECT_TRUE(carries_data(0));
  cluster->mend("host1:rail1");
  EXPECT_TRUE(carries_data(1));
  EXPECT_THAT(finish().err,
              AllOf(HasSubstr("warning: the link between host0 (rail1) and host1 (rail1, 10.77.1.2) does not "
                              "work: no answer. Its traffic goes by tcp on rail0"),
                    HasSubstr("host1 (rail1, 10.77.1.2) works again")));
}

TEST_F(Failover, ARailThatIsDeadAtTheStartIsNamedAndUsedOnceItWorks) {
  raise(2);
  SKIP_WITHOUT(*cluster);
  cluster->configure(1, "ip link set rail1 down");
  start();
  let_pass(Seconds(2.5));
  cluster->configure(1, "ip link set rail1 up");
  EXPECT_TRUE(carries_data(1));
  EXPECT_THAT(finish().err, HasSubstr("warning: rail1 on host1 does not work: its link is down"));
}

// The planner reads that rate, and cuts calls into longer messages for it.
TEST_F(Failover, TheLongMessagesOfAFastNetworkSurviveACut) {
  raise(3, 2, "400gbit");
  SKIP_WITHOUT(*cluster);
  start({"WEFT_TCP_THREADS=2"});
  ASSERT_TRUE(carries_data(0) && carries_data(1));
  cluster->cut("host1:rail1");
  for (int round = 0; round < 20; ++round) ASSERT_TRUE(carries_data(0));
  finish();
}

TEST_F(Failover, TheControlPlaneMovesToo) {
  raise(2);
  SKIP_WITHOUT(*cluster);
  run(cluster->on_head({"ip", "address", "add", "10.77.1.254/24", "dev", "spine-1"}));
  start();
  for (const char* link : {"host1:rail0", "host1:rail1"}) {
    cluster->cut(link);
    longest_call();
    cluster->mend(link);
  }
  finish();
}

// Each of a host's two ranks owns one rail, and no route leads from one rail to the other.
TEST_F(Failover, UcxKeepsToOneRailWhereRailsAreNotJoined) {
  const char* const libraries = std::getenv("CURRENT_UCX");
  if (libraries == nullptr) GTEST_SKIP() << "old UCX crosses over by itself; `./dev test ucx` runs this";
  cluster.emplace(ClusterShape{.hosts = 2, .slots = 2, .rails = 2, .rate = "none"});
  SKIP_WITHOUT(*cluster);
  const Outcome outcome =
      run(weft_run_on(*cluster, {"env", "WEFT_UCX_TCP=1", std::string("LD_LIBRARY_PATH=") + libraries, kWeft,
                                 "bench", "all-to-all", "-b", "1M", "-e", "1M", "-n", "2000"}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (const int rail : {0, 1}) {
    EXPECT_THAT(
        outcome.err,
        ContainsRegex(fmt::format(
            "host0 .rail{0}. and host1 .rail{1}. does not work[^\n]* by UCX's tcp on rail", rail, 1 - rail)));
  }
}

// A refusal is also what a dead process gives.
TEST_F(Failover, AFirewallThatRejectsOneRailKillsNobodyWhenTheOtherFalters) {
  raise(2);
  SKIP_WITHOUT(*cluster);
  if (!reject_calls_on_rail_1()) GTEST_SKIP() << "it takes nftables that can reject";
  start();
  damage(1, 0, 50);
  for (int round = 0; round < 20; ++round) ASSERT_TRUE(carries_data(0));
  finish();
}

// Of two sockets that cross on the open rail one is closed, which is no second sign of a death.
TEST_F(Failover, AFirewallThatRejectsOneRailStopsNoStart) {
  raise(4);
  SKIP_WITHOUT(*cluster);
  if (!reject_calls_on_rail_1()) GTEST_SKIP() << "it takes nftables that can reject";
  for (int round = 0; round < setting("FAILOVER_STARTS", 10); ++round) {
    const Outcome outcome =
        run(weft_run_on(*cluster, {kWeft, "bench", "all-to-all", "-b", "64", "-e", "64", "-n", "1"}));
    ASSERT_EQ(outcome.status, 0) << "round " << round << ": " << outcome.err;
  }
}

TEST_F(Failover, ADamagedMessageIsSentAgainAndItsLinkIsNamed) {
  raise(2, 1);
  SKIP_WITHOUT(*cluster);
  if (!is_installed("nft")) GTEST_SKIP() << "it takes nftables";
  start();
  damage(1, 0, 50);
  for (int round = 0; round < 20; ++round) ASSERT_TRUE(carries_data(0));
  EXPECT_THAT(finish().err,
              HasSubstr("warning: a message arrived damaged on the link between host0 (rail0) and "
                        "host1 (rail0, 10.77.0.2)"));
}

// This shows that the test before it can fail.
TEST_F(Failover, WithoutChecksumsThatDamageSpoilsASum) {
  raise(2, 1);
  SKIP_WITHOUT(*cluster);
  if (!is_installed("nft")) GTEST_SKIP() << "it takes nftables";
  start({"WEFT_CHECKSUMS=off"});
  damage(1, 0, 50);
  EXPECT_THAT(outcome_of(*job).value_or(Outcome{}).out, HasSubstr("wrong sum"));
}

TEST_F(Failover, ABurstOfDamageOnTheOnlyRailIsWaitedOut) {
  raise(2, 1);
  SKIP_WITHOUT(*cluster);
  if (!is_installed("nft")) GTEST_SKIP() << "it takes nftables";
  start();
  damage(1, 0, 1);
  let_pass(Seconds(3));
  repair(1);
  EXPECT_TRUE(carries_data(0));
  finish();
}

TEST_F(Failover, ARailThatDamagesEverythingIsLeftOrElseFailsTheCallByName) {
  raise(2);
  SKIP_WITHOUT(*cluster);
  if (!is_installed("nft")) GTEST_SKIP() << "it takes nftables";
  start({"WEFT_HOST_TIMEOUT=4"});
  damage(1, 0, 1);
  for (int round = 0; round < 20; ++round) ASSERT_TRUE(carries_data(1));
  longest_call();
  damage(1, 1, 1);
  const Outcome outcome = outcome_of(*job).value_or(Outcome{});
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.out, Not(HasSubstr("wrong sum")));
  EXPECT_EQ(count_of(outcome.out, "however often they are sent, on the link between host0 (rail"), 2)
      << outcome.out;
}

// FAILOVER_FAULTS=200 makes it the campaign of docs/performance.md, which prints how long the calls took.
TEST_F(Failover, SeededFaultsSpoilNoSumAndLoseNoJob) {
  constexpr int kHosts = 3;
  raise(kHosts);
  SKIP_WITHOUT(*cluster);
  if (!is_installed("nft")) GTEST_SKIP() << "it takes nftables";
  run(cluster->on_head({"ip", "address", "add", "10.77.1.254/24", "dev", "spine-1"}));
  start();
  std::mt19937 random(setting("FAILOVER_SEED", 1));
  std::map<std::string, std::vector<double>> pauses;
  for (int fault = 0; fault < setting("FAILOVER_FAULTS", 8) && !HasFailure(); ++fault) {
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    const int host = below(kHosts);
    const int rail = below(2);
    const std::string link = fmt::format("host{}:rail{}", host, rail);
    const std::string kind = std::array{"cut", "flap", "link down", "damage"}.at(fault % 4);
    // Longer than the 2 s within which traffic should move, so that only a failover can keep a call short.
    const Seconds lasting(2.2);
    if (kind == "cut") {
      cluster->cut(link);
      let_pass(lasting);
      cluster->mend(link);
    } else if (kind == "flap") {
      for (int flaps = 2 + below(3); flaps > 0; --flaps) {
        cluster->cut(link);
        let_pass(Seconds(below(700) / 1e3));
        cluster->mend(link);
        let_pass(Seconds(below(200) / 1e3));
      }
    } else if (kind == "link down") {
      cluster->configure(host, fmt::format("ip link set rail{} down", rail));
      let_pass(lasting);
      cluster->configure(host, fmt::format("ip link set rail{} up", rail));
    } else {
      // From the first byte behind TCP's header, where Weft's own header often is.
      damage(host, rail, 1 + below(60), below(2) == 0 ? 32 + below(56) : 100 + below(1800));
      let_pass(Seconds(0.5));
      repair(host);
    }
    EXPECT_TRUE(carries_data(0) && carries_data(1)) << "after fault " << fault;
    if (!HasFailure()) pauses[kind].push_back(longest_call().count());
  }
  finish();
  for (auto& [kind, seconds] : pauses) {
    std::ranges::sort(seconds);
    fmt::print("{} x {}: the longest call took {:.2f} s as a median, and {:.2f} s at most\n", seconds.size(),
               kind, seconds[seconds.size() / 2], seconds.back());
  }
}

}  // namespace
}  // namespace weft::testing
