// On simulated clusters: what is held to --expect and a baseline, and what the processor may have caused.
#include <gmock/gmock.h>

#include "support/text.h"
#include "tests/tools/check/simulation.h"
#include "tools/check/judge/history.h"

namespace weft::testing {
namespace {

using namespace checking;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

Simulation with_baseline(const Simulation::Shape& now, const Simulation::Shape& then) {
  Simulation cluster(now);
  read_saved_run(to_json(Simulation(then).check()), cluster.standards);
  return cluster;
}

TEST(Expectation, IsHeldToNinetyPercentOrTheTolerance) {
  for (const bool is_saved : {false, true}) {
    Simulation cluster = is_saved ? with_baseline({}, {}) : Simulation({});
    if (!is_saved) cluster.standards.gbit_per_s = 97;
    const Report sound = cluster.check();
    EXPECT_THAT(blamed(sound), IsEmpty());
    EXPECT_THAT(doubts(sound), IsEmpty());
    cluster.sending[{0, 3}] = 0.8;
    EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-nic node3 rail0 send"));
    cluster.standards.tolerance = 0.25;
    EXPECT_THAT(blamed(cluster.check()), IsEmpty());
    cluster.sending[{0, 3}] = 0.94;
    cluster.standards.tolerance = 0.02;
    EXPECT_THAT(blamed(cluster.check()), Contains("slow-nic node3 rail0 send"));
  }
}

TEST(Expectation, HoldsAGpuToItsSavedRate) {
  Simulation cluster = with_baseline({.hosts = 1, .gpus = 2}, {.hosts = 1, .gpus = 2});
  cluster.spoil = [](const Task& task, Outcome& outcome) {
    if (task.probe == Probe::gpu_memory && task.gpu == 1) outcome.gbyte_per_s = 80;
  };
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-gpu node0 GPU1"));
}

TEST(Expectation, WhatTheProcessorMayHaveCausedIsADoubt) {
  for (const double cpu_share : {0.5, 1.0}) {
    Simulation cluster({});
    cluster.sending[{0, 3}] = 0.5;
    cluster.spoil = [&](const Task& task, Outcome& outcome) {
      if (task.rank == 3 && task.sends) outcome.cpu_share = cpu_share;
    };
    Report report = cluster.check();
    EXPECT_THAT(blamed(report), IsEmpty());
    EXPECT_THAT(doubts(report), ElementsAre(StartsWith("the processors may be the cause: rail0 on node3")));
    EXPECT_THAT(to_html(report), HasSubstr("held up by the processor"));
    cluster.standards.gbit_per_s = 97;
    report = cluster.check();
    EXPECT_THAT(blamed(report), IsEmpty());
    EXPECT_THAT(doubts(report), ElementsAre(StartsWith("stated: the processors")));
  }
}

TEST(Expectation, ABusyProcessorExcusesOnlyWhatItCanHaveCost) {
  Simulation cluster({});
  cluster.sending[{0, 3}] = 0.5;
  cluster.spoil = [](const Task&, Outcome& outcome) { outcome.cpu_share = 0.1; };
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-nic node3 rail0 send"));
  // Ends that take turns may never have waited for the network.
  cluster.spoil = [](const Task&, Outcome& outcome) { outcome.cpu_share = 0.1, outcome.work_share = 0.35; };
  EXPECT_THAT(blamed(cluster.check()), IsEmpty());
}

TEST(Expectation, ThatNoProcessorCanMeetHidesNoSlowNic) {
  Simulation cluster({});
  cluster.standards.gbit_per_s = 400;
  cluster.spoil = [&](const Task& task, Outcome& outcome) {
    outcome.cpu_share = cluster.sending.contains({0, task.sends ? task.rank : task.peer}) ? 0 : 1;
  };
  const Report report = cluster.check();
  EXPECT_THAT(blamed(report), IsEmpty());
  EXPECT_THAT(doubts(report),
              ElementsAre(AllOf(StartsWith("stated: 56 of 56"), HasSubstr("you expect 400"))));
  EXPECT_THAT(to_html(report), HasSubstr("held up by the processor"));
  cluster.sending[{0, 3}] = 0.5;
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-nic node3 rail0 send"));
  cluster.standards.gbit_per_s = 97;
  cluster.sending[{0, 3}] = 0.8;
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-nic node3 rail0 send"));
}

TEST(Expectation, IsShownByOnePathOfEachNic) {
  Simulation cluster({});
  cluster.standards.gbit_per_s = 97;
  cluster.paths[{0, {2, 5}}] = 0.5;
  cluster.spoil = [](const Task& task, Outcome& outcome) {
    outcome.cpu_share = task.rank == 2 && task.peer == 5 ? 1 : 0;
  };
  EXPECT_THAT(doubts(cluster.check()), ElementsAre(StartsWith("1 of 56 paths")));
}

TEST(Expectation, AWaitForACoreIsNoLatencyAndNoSlowMemory) {
  Simulation cluster({});
  cluster.spoil = [](const Task& task, Outcome& outcome) {
    if (task.rank != 2 && task.peer != 2) return;
    outcome.time_us += outcome.cpu_delay_us = 4000;
    if (task.probe == Probe::shared_memory) outcome.gbyte_per_s *= 1 - (outcome.cpu_share = 0.9);
  };
  const Report report = cluster.check();
  EXPECT_THAT(blamed(report), IsEmpty());
  EXPECT_THAT(doubts(report),
              ElementsAre(HasSubstr("latency"), HasSubstr("late"), HasSubstr("shared memory")));
}

TEST(Expectation, IsInDoubtIfTheTimeRunsOut) {
  EXPECT_THAT(doubts(with_baseline({}, {}).check({.budget = Seconds(0)})),
              ElementsAre(StartsWith("stated: the time")));
}

TEST(Expectation, IsInDoubtForWhatTheBaselineHasNoRateOf) {
  EXPECT_THAT(doubts(with_baseline({.rails = 2}, {}).check()),
              ElementsAre("stated: the saved run has no rate for rail1 on node[0-7]"));
  EXPECT_THAT(doubts(with_baseline({.hosts = 1, .gpus = 2}, {.hosts = 1}).check()),
              ElementsAre("stated: the saved run has no rate for GPU0, GPU1 on node0"));
  Simulation cluster({});
  read_saved_run(to_json(cluster.check({.is_interrupted = [] { return true; }})), cluster.standards);
  EXPECT_THAT(doubts(cluster.check()),
              ElementsAre("stated: the saved run has no rate for rail0 on node[0-7]"));
  cluster.standards.gbit_per_s = 97;
  EXPECT_THAT(doubts(cluster.check()), IsEmpty());
}

TEST(Expectation, IsInDoubtIfTheBaselineHadFaults) {
  Simulation cluster = with_baseline({}, {});
  cluster.sending[{0, 7}] = 0.8;
  const std::string faulty = to_json(cluster.check());
  cluster.standards = {};
  read_saved_run(faulty, cluster.standards);
  EXPECT_THAT(doubts(cluster.check()),
              ElementsAre(StartsWith("stated: the saved run had faults itself (slow-nic)")));
  Simulation others({.hosts = 7});
  others.standards = cluster.standards;
  EXPECT_THAT(doubts(others.check()), IsEmpty());
}

TEST(Expectation, IsInDoubtForANicThatWasNotMeasured) {
  Simulation cluster({.hosts = 3});
  cluster.layout.hosts[2].nics.push_back({"rail1"});
  EXPECT_THAT(doubts(cluster.check()), IsEmpty());
  cluster.standards.gbit_per_s = 97;
  EXPECT_THAT(doubts(cluster.check()), ElementsAre(StartsWith("stated: rail1 on node2 was not measured")));

  cluster = Simulation({.hosts = 1});
  cluster.standards.gbit_per_s = 97;
  std::vector<NicSlot>& nics = cluster.layout.hosts[0].nics;
  EXPECT_THAT(doubts(cluster.check()), ElementsAre(AllOf(StartsWith("stated"), HasSubstr("states no rate"))));
  nics[0].port_gbit_per_s = 100;
  EXPECT_THAT(doubts(cluster.check()), IsEmpty());
  nics[0].is_up = false;
  EXPECT_THAT(doubts(cluster.check()), ElementsAre(HasSubstr("it is down")));
  nics.clear();
  EXPECT_THAT(doubts(cluster.check()), ElementsAre(HasSubstr("has no NIC")));
}

TEST(Expectation, HoldsAHostsMemoryWhateverItsRanksAre) {
  Simulation cluster = with_baseline({.hosts = 1}, {});
  cluster.layout.hosts[0].name = "node5";
  cluster.spoil = [](const Task& task, Outcome& outcome) {
    if (task.probe == Probe::shared_memory) outcome.gbyte_per_s = 30;
  };
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-memory node5 rank 0"));
}

TEST(Vanished, ARailOrANicIsAFault) {
  EXPECT_THAT(blamed(with_baseline({}, {.rails = 2}).check()), ElementsAre("missing-rail rail1"));
  for (const int saved_hosts : {1, 4}) {
    EXPECT_THAT(blamed(with_baseline({.hosts = 1}, {.hosts = saved_hosts, .rails = 2}).check()),
                ElementsAre("missing-nic node0 rail1"));
  }
  Simulation cluster = with_baseline({.rails = 2}, {.rails = 2});
  cluster.layout.hosts[5].nics[1].is_up = false;
  cluster.layout.rails[1].ends[5].fault = "its link is down";
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("missing-nic node5 rail1"));
}

TEST(Vanished, APortThatHasSlowedIsAFaultOnAHostAlone) {
  Simulation cluster({.hosts = 1});
  cluster.layout.hosts[0].nics[0].port_gbit_per_s = 400;
  read_saved_run(to_json(cluster.check()), cluster.standards);
  EXPECT_THAT(blamed(cluster.check()), IsEmpty());
  cluster.layout.hosts[0].nics[0].port_gbit_per_s = 200;
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("slow-nic node0 rail0 both"));
}

TEST(Vanished, AHostIsAFaultUnlessTheJobIsSmaller) {
  const Report smaller = with_baseline({.hosts = 3}, {.hosts = 4}).check();
  EXPECT_THAT(blamed(smaller), IsEmpty());
  EXPECT_THAT(doubts(smaller), IsEmpty());
  Simulation cluster = with_baseline({.hosts = 4}, {.hosts = 4});
  cluster.layout.hosts[2].name = "spare";
  const Report report = cluster.check();
  EXPECT_THAT(blamed(report), ElementsAre("missing-host node2"));
  EXPECT_THAT(doubts(report), ElementsAre("stated: the saved run has nothing on spare"));
}

TEST(Vanished, AGpuIsAFaultUnlessItWasLeftOut) {
  Simulation cluster = with_baseline({.hosts = 1, .gpus = 3}, {.hosts = 1, .gpus = 4});
  HostSlot& host = cluster.layout.hosts[0];
  host.gpus[2].bus_id = "0000:13:00.0";  // the last has taken the number of the one that is gone
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("missing-gpu node0 GPU2"));

  host.gpu_access.is_limited = true;
  for (const int gpu : {0, 1, 2, 3})
    cluster.health[0].pci.gpu_drivers[fmt::format("0000:1{}:00.0", gpu)] = "nvidia";
  EXPECT_THAT(blamed(cluster.check()), IsEmpty());
  cluster.health[0].pci.gpu_drivers.erase("0000:12:00.0");
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("missing-gpu node0 GPU2"));

  cluster = with_baseline({.hosts = 1}, {.hosts = 1, .gpus = 2});
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("missing-gpu node0 GPU0,GPU1"));
  cluster.layout.hosts[0].gpu_access.is_unsupported = true;
  EXPECT_THAT(doubts(cluster.check()), ElementsAre(StartsWith("stated: the GPUs of node0")));
  cluster.layout.with_gpus = false;
  const Report report = cluster.check();
  EXPECT_THAT(blamed(report), IsEmpty());
  EXPECT_THAT(doubts(report), IsEmpty());
}

TEST(Vanished, ADriverIsAFaultEvenWithoutABaseline) {
  Simulation cluster({.hosts = 4});
  cluster.health[0].pci = {{{"0000:10:00.0", ""}}};
  cluster.health[1].pci = {{{"0000:10:00.0", "nvidia"}}, true};
  // One that is passed to a virtual machine, and a container that has none.
  cluster.health[2].pci = {{{"0000:10:00.0", "vfio-pci"}}};
  cluster.health[3].pci = {{{"0000:10:00.0", "nvidia"}}, false};
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("no-driver node0", "no-driver node1"));

  cluster = Simulation({.hosts = 1, .gpus = 1});
  cluster.health[0] = {.gpus = {{"GPU0", "0000:10:00.0"}},
                       .pci = {{{"0000:10:00.0", "nvidia"}, {"0000:11:00.0", "nvidia"}}, true}};
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("missing-gpu node0 GPU 0000:11:00.0"));
}

// The first release wrote no lists of NICs and GPUs.
TEST(Vanished, ShowsAgainstARunOfTheFirstRelease) {
  Simulation cluster({.hosts = 2});
  read_saved_run(read_text_file(WEFT_SOURCE_DIR "/tests/tools/released/0.1.0/check-two-hosts.json"),
                 cluster.standards);
  for (const int host : {0, 1}) cluster.layout.hosts[host].name = fmt::format("host{}", host);
  const Report report = cluster.check();
  EXPECT_THAT(blamed(report), IsEmpty());
  EXPECT_THAT(doubts(report), IsEmpty());
  cluster.sending[{0, 0}] = cluster.sending[{0, 1}] = 0.008;
  EXPECT_THAT(cluster.check().verdict.findings.at(0).message, HasSubstr("the saved run had 0.9"));
  cluster.layout.hosts[1].nics.clear();
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("missing-nic host1 rail0"));
}

TEST(Mtu, IsNamedInPlaceOfItsSymptoms) {
  Simulation cluster({});
  for (Rail::End& end : cluster.layout.rails[0].ends) end.mtu = 4096;
  cluster.layout.rails[0].ends[6].mtu = 1024;
  cluster.sending[{0, 6}] = cluster.receiving[{0, 6}] = 0.5;
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("mtu-mismatch node6 rail0"));

  cluster = Simulation({});
  cluster.spoil = [](const Task& task, Outcome& outcome) {
    if (task.probe != Probe::stream || (task.rank != 6 && task.peer != 6)) return;
    outcome.error = "it stalled";
    outcome.drops_large = !task.sends;
  };
  EXPECT_THAT(blamed(cluster.check()), ElementsAre("mtu-mismatch node6 rail0 both"));
}

TEST(BurnIn, KeepsEachFaultOnceWithItsTimes) {
  std::vector<Finding> all;
  const Finding other{"slow-nic", {}, {5}, "rail0", "send"};
  EXPECT_EQ(add_findings({{"slow-link", {}, {3, 1}, "rail0", "send"}, other}, 10, all).size(), 2);
  EXPECT_EQ(add_findings({{"slow-nic", {}, {3}, "rail0", "send"}}, 20, all).size(), 1);
  EXPECT_EQ(add_findings({{"slow-host", {}, {3}, "rail0,rail1", "both"}}, 30, all).size(), 1);
  EXPECT_THAT(add_findings({{"slow-nic", {}, {3}, "rail1", "receive"}, other}, 40, all), IsEmpty());
  EXPECT_EQ(add_findings({{"dead-nic", {}, {5}, "rail0", "both"}}, 50, all).size(), 1);
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(std::tie(all[0].kind, all[0].first_seen, all[0].last_seen, all[0].passes),
            std::tuple("slow-host", 10, 40, 4));
  EXPECT_EQ(std::tie(all[1].kind, all[1].first_seen, all[1].last_seen, all[1].passes),
            std::tuple("dead-nic", 10, 50, 3));
}

TEST(BurnIn, AFaultAppearsOnceWheneverItStarts) {
  const std::map<std::string, std::function<void(Simulation&)>> faults{
      {"slow-nic node3 rail0 send", [](Simulation& cluster) { cluster.sending[{0, 3}] = 0.5; }},
      {"dead-nic node3 rail0 both",
       [](Simulation& cluster) { cluster.sending[{0, 3}] = cluster.receiving[{0, 3}] = 0; }},
      {"slow-uplink node[2-3] leaf1-0 both", [](Simulation& cluster) { cluster.uplinks[{0, 1}] = 0.5; }},
      {"slow-rail rail0 both", [](Simulation& cluster) {
         for (int host = 0; host < 8; ++host) cluster.sending[{0, host}] = 0.5;
       }}};
  for (const auto& [name, cause] : faults) {
    for (int start = 1; start < 32; ++start) {
      Simulation cluster({.hosts_per_leaf = 2, .leaves_are_known = true});
      cluster.standards.gbit_per_s = 97;
      cluster.spoil = [&](const Task&, Outcome&) {
        if (cluster.rounds == start) cause(cluster);
      };
      const Report report =
          cluster.check({.is_interrupted = [&] { return cluster.rounds > 200; }}, Seconds(600));
      EXPECT_THAT(blamed(report), ElementsAre(name)) << "from round " << start;
    }
  }
}

TEST(BurnIn, ARailHidesNoNicThatWasSlowerOrSlowBefore) {
  const auto slow = [](const char* kind, std::vector<int> hosts, double rate) {
    return Finding{kind, {}, std::move(hosts), "rail0", "both", rate, 100, "Gbit/s"};
  };
  std::vector<Finding> all;
  add_findings({slow("slow-nic", {1}, 50)}, 10, all);
  add_findings({slow("slow-nic", {2}, 10), slow("slow-nic", {3}, 50)}, 20, all);
  add_findings({slow("slow-rail", {}, 50)}, 30, all);
  ASSERT_EQ(all.size(), 3);
  EXPECT_THAT(all[0].hosts, ElementsAre(1));
  EXPECT_THAT(all[1].hosts, ElementsAre(2));
  EXPECT_EQ(all[2].first_seen, 20);
}

TEST(BurnIn, WhatHappenedOnceIsNotSeenAgainInEachPass) {
  Simulation cluster({.hosts = 1, .gpus = 1});
  cluster.health[0] = {
      .counters = {{"mlx5_0:1", "link_downed", 1, true}},
      .gpus = {{.name = "GPU0", .bus_id = "0000:10:00.0", .celsius = 88, .max_celsius = 87, .alarms = 3}}};
  cluster.spoil = [&](const Task&, Outcome&) {
    if (cluster.rounds == 50) cluster.health[0].counters[0].rise = 2;
  };
  const Report report = cluster.check({.is_interrupted = [&] { return cluster.rounds > 100; }}, Seconds(600));
  ASSERT_THAT(blamed(report), ElementsAre("error-counter node0 mlx5_0:1", "hot-gpu node0 GPU0"));
  EXPECT_GT(report.passes, 5);
  EXPECT_EQ(report.verdict.findings[0].passes, 2);
  EXPECT_THAT(report.verdict.findings[0].message, HasSubstr("rose by 2"));
  EXPECT_EQ(report.verdict.findings[1].passes, 1);

  std::vector<Finding> all = report.verdict.findings;
  add_findings({{"throttled-gpu", {}, {0}, "GPU0"}}, 0, all);
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(all[1].kind, "throttled-gpu");
}

TEST(BurnIn, AnOutageKeepsItsTime) {
  Simulation cluster({.hosts = 4});
  cluster.spoil = [&](const Task&, Outcome&) { cluster.sending[{0, 1}] = cluster.rounds / 4 == 1 ? 0 : 1; };
  const Report report = cluster.check({.is_interrupted = [&] { return cluster.rounds > 100; }}, Seconds(600));
  EXPECT_THAT(doubts(report),
              ElementsAre(::testing::ContainsRegex("rail0 at node1 .*came back.*first at 20.*Z")));
  EXPECT_THAT(to_hostfile(report), StartsWith("# The check did not run to its end."));
}

TEST(BurnIn, AnInterruptionKeepsWhatWasFoundAndLosesNoRank) {
  Simulation cluster({.hosts = 4});
  cluster.spoil = [&](const Task&, Outcome& outcome) {
    cluster.sending[{0, 1}] = cluster.rounds < 40 ? 0.5 : 1;
    if (cluster.rounds >= 150) outcome = {{}, {}, "gone", true};
  };
  const Report report =
      cluster.check({.is_interrupted = [&] { return cluster.rounds >= 150; }}, Seconds(600));
  EXPECT_GT(report.passes, 3);
  EXPECT_FALSE(report.is_complete);
  EXPECT_THAT(blamed(report), ElementsAre("slow-nic node1 rail0 send"));
}

}  // namespace
}  // namespace weft::testing
