#include <gmock/gmock.h>

#include <fstream>
#include <regex>

#include "tests/tools/check/simulation.h"
#include "tools/check/judge/judge.h"
#include "tools/check/survey/schedule.h"

namespace weft::testing {
namespace {

using namespace checking;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

TEST(Schedule, AllPairsMeetOnceInNoMoreRoundsThanHosts) {
  for (int hosts = 1; hosts <= 33; ++hosts) {
    std::set<Path> met;
    const std::vector<Matching> matchings = all_pairs(hosts);
    EXPECT_LE(std::ssize(matchings), hosts);
    for (const Matching& matching : matchings) {
      std::set<int> busy;
      for (const Path& path : matching) {
        EXPECT_TRUE(busy.insert(path.from).second && busy.insert(path.to).second);
        EXPECT_TRUE(met.insert(std::min(path, path.reversed())).second);
      }
    }
    EXPECT_EQ(std::ssize(met), hosts * (hosts - 1) / 2);
  }
}

TEST(Schedule, ASampleHasEachHostNearAndFar) {
  for (const int hosts : {33, 100, 512, 1001}) {
    std::vector<std::multiset<int>> distances(hosts);
    for (const Matching& matching : sample_pairs(hosts, 1)) {
      for (const auto [from, to] : matching) {
        for (const int host : {from, to}) distances[host].insert(std::abs(from - to));
      }
    }
    for (const std::multiset<int>& own : distances) {
      ASSERT_GE(own.size(), 4);
      EXPECT_EQ(*own.begin(), 1);
      EXPECT_GT(*own.rbegin(), hosts / 8);
    }
  }
}

TEST(Blame, HiccupsRaiseNoAlarm) {
  Simulation cluster({.rails = 2});
  cluster.hiccups = 0.04;
  for (int run = 0; run < 10; ++run) EXPECT_THAT(blamed(cluster.check()), IsEmpty());
}

TEST(Blame, NamesAHostAndItsDirection) {
  for (const int hosts : {3, 4, 8, 17}) {
    Simulation cluster({.hosts = hosts, .rails = 2});
    cluster.sending = {{{0, 2}, 0.25}, {{1, 2}, 0.25}};
    const Report report = cluster.check();
    ASSERT_THAT(blamed(report), ElementsAre("slow-host node2 rail0,rail1 send"));
    const Finding& finding = report.verdict.findings.front();
    EXPECT_THAT(finding.ranks, ElementsAre(4, 5));
    EXPECT_NEAR(finding.measured.value_or(0), 25, 2);
    EXPECT_NEAR(finding.expected.value_or(0), 100, 5);
  }
}

TEST(Blame, TellsSeveralFaultsApart) {
  Simulation cluster({.rails = 2});
  cluster.sending = {{{0, 1}, 0.5}, {{1, 6}, 0}};
  cluster.receiving = {{{0, 4}, 0.25}, {{1, 6}, 0}};
  cluster.paths[{1, {2, 3}}] = 0.5;
  EXPECT_THAT(blamed(cluster.check()),
              UnorderedElementsAre("slow-nic node1 rail0 send", "slow-nic node4 rail0 receive",
                                   "dead-nic node6 rail1 both", "slow-link node[2-3] rail1 send"));
}

TEST(Blame, NamesAWholeRail) {
  Simulation cluster({.rails = 2});
  for (int host = 0; host < 8; ++host) cluster.sending[{1, host}] = 0.5;
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-rail rail1 both"));
}

TEST(Blame, NamesAnUplinkWithOrWithoutTheTopology) {
  for (const bool known : {true, false}) {
    Simulation cluster({.hosts_per_leaf = 2, .leaves_are_known = known});
    cluster.uplinks[{0, 1}] = 0.5;
    EXPECT_THAT(blamed(cluster.check()), ElementsAre(known ? "slow-uplink node[2-3] leaf1-0 both"
                                                           : "slow-uplink node[2-3] rail0 both"));
  }
}

TEST(Blame, TwoBadHostsAreNotTheirLeaf) {
  Simulation cluster({.hosts_per_leaf = 2, .leaves_are_known = true});
  cluster.sending = {{{0, 2}, 0.5}, {{0, 3}, 0.5}};
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-nic node2 rail0 send", "slow-nic node3 rail0 send"));
}

TEST(Blame, AnUplinkThatLostCablesShowsUnderLoad) {
  Simulation cluster({.hosts = 16, .hosts_per_leaf = 4, .leaves_are_known = true});
  cluster.uplinks[{0, 2}] = 2;
  const Report report = cluster.check();
  ASSERT_THAT(blamed(report), ElementsAre("slow-uplink node[8-11] leaf2-0 both"));
  EXPECT_THAT(report.verdict.findings.front().message, HasSubstr("under load"));
}

TEST(Blame, OversubscriptionByDesignIsNoFault) {
  Simulation cluster({.hosts = 16, .hosts_per_leaf = 4, .leaves_are_known = true});
  for (int leaf = 0; leaf < 4; ++leaf) cluster.uplinks[{0, leaf}] = 1;
  const Report report = cluster.check();
  EXPECT_THAT(blamed(report), IsEmpty());
  EXPECT_NEAR(report.measured.rails[0].bisection_gbit_per_s.value_or(0), 2 * Simulation::kGbit, 10);
}

TEST(Blame, SaysWhatItCannotTell) {
  Simulation pair({.hosts = 2});
  pair.sending[{0, 1}] = 0.25;
  Report report = pair.check();
  ASSERT_THAT(blamed(report), ElementsAre("slow-link node[0-1] rail0 send"));
  EXPECT_THAT(report.verdict.findings.front().message, HasSubstr("third host"));

  Simulation two_leaves({.hosts_per_leaf = 4, .leaves_are_known = true});
  two_leaves.uplinks[{0, 1}] = 0.5;
  report = two_leaves.check();
  ASSERT_THAT(blamed(report), ElementsAre("slow-uplink rail0 both"));
  EXPECT_THAT(report.verdict.findings.front().message, HasSubstr("only two switches"));

  report = pair.check({.budget = Seconds(0)});
  EXPECT_THAT(blamed(report), IsEmpty());
  EXPECT_THAT(doubts(report), Contains(HasSubstr("--budget")));
}

TEST(Blame, FollowsAFaultThatStartsLate) {
  for (const double share : {0.0, 0.25}) {
    Simulation cluster({});
    cluster.spoil = [&](const Task&, Outcome&) {
      if (cluster.rounds == 11) cluster.sending[{0, 5}] = cluster.receiving[{0, 5}] = share;
    };
    EXPECT_THAT(blamed(cluster.check()),
                ElementsAre(share == 0 ? "dead-nic node5 rail0 both" : "slow-nic node5 rail0 both"));
  }
}

TEST(Blame, AnOutageThatEndsIsADoubt) {
  Simulation cluster({});
  cluster.spoil = [&](const Task&, Outcome&) {
    cluster.sending[{0, 5}] = cluster.receiving[{0, 5}] = cluster.rounds < 10 ? 0 : 1;
  };
  const Report report = cluster.check();
  EXPECT_THAT(blamed(report), IsEmpty());
  EXPECT_THAT(doubts(report), ElementsAre(HasSubstr("14 paths on rail0 at node5 were dead")));
}

TEST(Blame, ALostHostCostsOnlyItsOwnPaths) {
  Simulation cluster({});
  cluster.sending[{0, 1}] = 0.5;
  cluster.spoil = [&](const Task& task, Outcome& outcome) {
    const bool is_between = task.probe <= Probe::echo;
    if (cluster.rounds > 8 && (task.rank == 4 || (is_between && task.peer == 4)))
      outcome = {{}, {}, "gone", task.rank == 4};
  };
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("lost-host node4", "slow-nic node1 rail0 send"));
}

TEST(Blame, HoldsALikeSlowFabricToItsPortsAndToASavedRun) {
  Simulation cluster({});
  const std::string saved = to_json(cluster.check());
  for (int host = 0; host < 8; ++host) cluster.sending[{0, host}] = 0.5;
  EXPECT_THAT(blamed(cluster.check()), IsEmpty());

  cluster.layout.rails[0].port_gbit_per_s = Simulation::kGbit;
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-rail rail0 both"));
  cluster.spoil = [](const Task&, Outcome& outcome) { outcome.cpu_share = 1; };
  const Report limited = cluster.check();
  EXPECT_THAT(blamed(limited), IsEmpty());
  EXPECT_THAT(doubts(limited), ElementsAre(HasSubstr("processors")));

  cluster.spoil = [](const Task&, Outcome&) {};
  read_saved_run(saved, cluster.standards);
  const Report report = cluster.check();
  ASSERT_THAT(blamed(report), ElementsAre("slow-rail rail0 both"));
  EXPECT_THAT(report.verdict.findings.front().message, HasSubstr("the saved run had"));
}

TEST(Blame, NamesCorruptionLatencyALateRankAndCounters) {
  Simulation cluster({});
  cluster.spoil = [](const Task& task, Outcome& outcome) {
    if (task.probe == Probe::stream && !task.sends && task.rank == 1) outcome.wrong_bytes = 3;
    if (task.probe == Probe::stream && (task.rank == 2 || task.peer == 2)) outcome.time_us = 60;
    if (task.probe == Probe::step && task.rank == 3) outcome.time_us += 4000;
  };
  cluster.health[4].counters = {{"mlx5_0:1", "symbol_error", 9, true}, {"mlx5_1:1", "np_cnp_sent", 70}};
  EXPECT_THAT(blamed(cluster.check()),
              ElementsAre("corrupt-data node1 rail0 receive", "high-latency node2 rail0 both",
                          "late-rank node3 rank 3", "error-counter node4 mlx5_0:1"));
}

TEST(Blame, TellsAGpuFromItsNic) {
  Simulation cluster({.hosts = 4, .rails = 2, .gpus = 4});
  EXPECT_THAT(blamed(cluster.check()), IsEmpty());
  cluster.sending = {{{0, 1}, 0.5}, {{3, 2}, 0.3}};
  cluster.spoil = [](const Task& task, Outcome& outcome) {
    const int host = task.rank / 2;
    if (task.probe == Probe::to_gpu && host == 0 && task.gpu == 3) outcome.gbyte_per_s = 50;
    if (task.probe == Probe::gpu_to_gpu && host == 3 && (task.gpu == 2 || task.other_gpu == 2))
      outcome.gbyte_per_s = 40;
  };
  EXPECT_THAT(blamed(cluster.check()),
              ElementsAre("slow-nic node1 rail0 send", "slow-gpu-path node2 GPU1 send",
                          "slow-gpu-link node0 GPU3", "slow-gpu-peer node3 GPU2"));
}

TEST(Blame, RoundsDoNotGrowWithALargeCluster) {
  std::set<int> rounds;
  for (const int hosts : {64, 512}) {
    Simulation cluster({.hosts = hosts, .hosts_per_leaf = 16, .leaves_are_known = true});
    cluster.receiving[{0, 41}] = 0.5;
    const Report report = cluster.check();
    EXPECT_THAT(blamed(report), ElementsAre("slow-nic node41 rail0 receive"));
    EXPECT_TRUE(report.measured.sampled);
    rounds.insert(report.measured.rounds);
  }
  EXPECT_EQ(rounds.size(), 1);
}

// Each test's mean bandwidth, by pair of hosts; 0 where the run failed.
std::map<std::string, std::map<Path, double>> read_published_pairs(std::istream& file) {
  const std::regex row(R"(nccl_N2_(G\d)_cnode2-(\d+)_cnode2-(\d+)\.log,(\w+),.*,([\d.]*),[\d.]*\s*)");
  std::map<std::string, std::map<Path, double>> tests;
  std::smatch match;
  for (std::string line; std::getline(file, line);) {
    if (!std::regex_match(line, match, row)) continue;
    tests[match.str(4) + " " + match.str(1)][{std::stoi(match[2]) - 1, std::stoi(match[3]) - 1}] =
        match.length(5) > 0 ? std::stod(match[5]) : 0;
  }
  return tests;
}

// The worst case for the blame: every slow or failed pair stays so when it is measured again.
TEST(Blame, ScatteredPairsOfARealClusterAreNotPinnedOnAHost) {
  std::ifstream file(WEFT_SOURCE_DIR "/../shared/published/h100_17nodes_pairwise_summary.csv");
  if (!file) GTEST_SKIP() << "the published pair timings are not beside the checkout";
  const auto tests = read_published_pairs(file);
  ASSERT_EQ(tests.size(), 6);
  for (const auto& [name, pairs] : tests) {
    SCOPED_TRACE(name);
    Simulation cluster({.hosts = 17});
    double fastest = 0;
    for (const auto& [path, rate] : pairs) fastest = std::max(fastest, rate);
    for (const auto& [path, rate] : pairs)
      cluster.paths[{0, path}] = cluster.paths[{0, path.reversed()}] = rate / fastest;
    const auto hosts_blamed = [&] {
      std::vector<int> hosts;
      for (const Finding& finding : cluster.check().verdict.findings) {
        if (!finding.kind.ends_with("-link"))
          hosts.insert(hosts.end(), finding.hosts.begin(), finding.hosts.end());
      }
      return hosts;
    };
    EXPECT_THAT(hosts_blamed(), IsEmpty());
    cluster.sending[{0, 11}] = 0.25;
    EXPECT_THAT(hosts_blamed(), ElementsAre(11));
  }
}

}  // namespace
}  // namespace weft::testing
