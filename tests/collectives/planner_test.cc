#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <map>
#include <set>

#include "collectives/cost/traffic.h"
#include "collectives/schedule/step_streams.h"
#include "support/error.h"
#include "tests/collectives/jobs.h"
#include "topology/catalogue/presets.h"

namespace weft {
namespace {

using enum CollectiveKind;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using ::testing::UnorderedElementsAre;

std::vector<std::string_view> names_for(const Planner& planner, const Collective& call) {
  std::vector<std::string_view> names;
  for (const Plan& plan : planner.candidates(call)) names.push_back(plan.name);
  return names;
}

std::vector<Tiers> many_jobs() {
  std::vector<Tiers> jobs;
  for (const MemoryKind memory : {MemoryKind::host, MemoryKind::gpu}) {
    for (const std::vector<int>& hosts :
         {in_order({1}), in_order({8}), in_order({5, 3}), in_order({2, 2, 2, 2}), round_robin(8, 4),
          round_robin(16, 16), round_robin(300, 300), in_order(std::vector(300, 2)), round_robin(31, 16),
          in_order({32, 32}), in_order(std::vector(300, 8)), in_order(std::vector(5, 8))})
      jobs.push_back(plain_tiers(hosts, memory));
    for (const auto& [preset, ranks] : {std::pair{"dgx-h100", 8},
                                        {"dgx-h100", 32},
                                        {"dgx-a100", 2048},
                                        {"dgx-a100", 2400},
                                        {"dgx-b200", 64},
                                        {"l40s-pcie", 8},
                                        {"l40s-pcie", 192},
                                        {"gh200", 3},
                                        {"gb200-nvl72", 8},
                                        {"gb200-nvl72", 81},
                                        {"gb200-nvl72", 144}})
      jobs.push_back(preset_tiers(preset, ranks, memory));
  }
  return jobs;
}

TEST(Planner, EveryCallHasAPlanAndTheChoiceIsTheFastestCandidate) {
  for (const Tiers& tiers : many_jobs()) {
    for (int flags = 0; flags < 8; ++flags) {
      const Planner planner(
          tiers,
          {.reproducible = (flags & 1) != 0, .nccl = (flags & 2) != 0, .peer_access = (flags & 4) != 0});
      const NcclNeeds needs = planner.nccl_needs();
      for (const CollectiveKind kind : all_kinds()) {
        for (const size_t count : {0, 1, 1001, 1 << 26}) {
          const Collective call =
              kind == barrier ? Collective{} : Collective{count, 0, kind, DataType::bfloat16};
          const Plan plan = planner.choose(call);
          const std::vector<std::string_view> names = names_for(planner, call);
          ASSERT_EQ(plan.name, names.front());
          ASSERT_EQ(std::set(names.begin(), names.end()).size(), names.size());
          ASSERT_TRUE(std::isfinite(plan.predicted_us) && (plan.predicted_us > 0 || tiers.ranks() == 1));
          for (const Phase& phase : plan.phases()) {
            ASSERT_EQ(phase.backend == BackendKind::kernels && !phase.kernel, tiers.ranks() == 1);
            const bool uses_nccl = phase.backend == BackendKind::nccl;
            ASSERT_TRUE(!uses_nccl || (phase.scope == Scope::rail ? needs.rails : needs.job));
            if (!planner.job().options.reproducible || !reduces(kind) || count == 0) continue;
            ASSERT_TRUE(phase.schedule ? phase.schedule->exact : !uses_nccl);
          }
        }
      }
    }
  }
}

// A candidate's lead over the runner-up, on the job and at the size where that is largest.
class Leads {
 public:
  void add(const Planner& planner) {
    const int ranks = planner.job().ranks();
    for (const CollectiveKind kind : all_kinds()) {
      for (size_t bytes = 4; bytes <= 16 * kGiB; bytes *= 2) {
        std::vector<Plan> plans = planner.candidates(call_of(kind, bytes, ranks));
        for (const Plan& plan : plans) best_.try_emplace({kind, plan.name});
        std::erase_if(
            plans, [standby = plans[0].on_standby](const Plan& plan) { return plan.on_standby && !standby; });
        const double lead = plans.size() > 1 ? plans[1].predicted_us / plans[0].predicted_us
                                             : std::numeric_limits<double>::infinity();
        if (Lead& best = best_[{kind, plans[0].name}]; lead > best.factor)
          best = {lead, bytes, ranks, planner.job().hosts.groups()};
      }
    }
  }

  void expect_all_above(double factor) const {
    for (const auto& [candidate, lead] : best_) {
      EXPECT_GT(lead.factor, factor) << fmt::format("{} by {}: at {} on {} ranks of {} hosts",
                                                    name_of(candidate.first), candidate.second,
                                                    format_bytes(lead.bytes), lead.ranks, lead.hosts);
    }
  }

 private:
  struct Lead {
    double factor = 0;
    size_t bytes = 0;
    int ranks = 0;
    int hosts = 0;
  };
  std::map<std::pair<CollectiveKind, std::string_view>, Lead> best_;
};

TEST(Planner, EachCandidateWinsSomewhere) {
  Leads leads;
  for (const Tiers& tiers : many_jobs()) {
    if (tiers.ranks() == 1) continue;
    leads.add(Planner(tiers, {.nccl = true}));
    leads.add(Planner(tiers, {.reproducible = true, .nccl = true}));
    leads.add(Planner(tiers, {.shared_cores = tiers.memory() == MemoryKind::host ? 2 : 0}));
  }
  leads.expect_all_above(1.05);
}

TEST(Planner, NcclTakesLargeCallsOnNvSwitchAndWhatTheKernelsCannotReach) {
  for (const char* preset : {"dgx-h100", "dgx-b200"}) {
    const Planner planner(preset_tiers(preset, 8), {.nccl = true});
    EXPECT_EQ(planner.choose(call_of(all_reduce, kKiB, 8)).name, "one-shot") << preset;
    EXPECT_EQ(planner.choose(call_of(all_reduce, 4 * kGiB, 8)).name, "nccl") << preset;
  }
  EXPECT_EQ(
      Planner(preset_tiers("gb200-nvl72", 72), {.nccl = true}).choose(call_of(all_reduce, kGiB, 72)).name,
      "nccl");
  const Planner mesh(preset_tiers("dgx-1", 8), {.nccl = true, .peer_access = false});
  EXPECT_THAT(names_for(mesh, call_of(all_reduce, kMiB, 8)),
              UnorderedElementsAre("nccl", "nccl-fold", "staged"));
}

TEST(Planner, KernelsSpanAnNvl72RackAndLeaveLongAllReducesToNccl) {
  for (const int ranks : {8, 68, 72}) {
    const Tiers tiers = preset_tiers("gb200-nvl72", ranks);
    const Planner planner(tiers, {.nccl = true});
    for (const CollectiveKind kind : all_kinds())
      EXPECT_THAT(planner.choose(call_of(kind, 4 * kKiB, ranks)).name,
                  ::testing::AnyOf("one-shot", "two-shot-packet"))
          << name_of(kind);
    const Collective longest = call_of(all_reduce, kGiB, ranks);
    EXPECT_EQ(planner.choose(longest).name, "nccl");
    EXPECT_EQ(Planner(tiers, {.reproducible = true, .nccl = true}).choose(longest).name, "two-shot");
  }
}

TEST(Planner, OverPcieNcclTakesAllButTheShortCalls) {
  for (const int ranks : {2, 4, 8}) {
    const Planner planner(preset_tiers("l40s-pcie", ranks), {.nccl = true});
    EXPECT_THAT(planner.choose(call_of(all_reduce, kKiB, ranks)).name,
                ::testing::AnyOf("one-shot", "two-shot-packet"));
    for (const CollectiveKind kind : all_kinds()) {
      if (kind == barrier) continue;
      for (size_t bytes = kMiB; bytes <= kGiB; bytes *= 4)
        EXPECT_EQ(planner.choose(call_of(kind, bytes, ranks)).name, "nccl")
            << name_of(kind) << " of " << bytes;
    }
  }
}

TEST(Planner, ALongBroadcastTakesAboutOnePassOverALink) {
  const Planner planner(preset_tiers("dgx-h100", 8), {});
  const double one_pass_us = kGiB / 450e3;
  const double predicted_us = planner.choose(call_of(broadcast, kGiB, 8)).predicted_us;
  EXPECT_GT(predicted_us, one_pass_us);
  EXPECT_LT(predicted_us, 1.5 * one_pass_us);
}

TEST(Planner, NcclIsAlwaysThereForComparison) {
  for (const char* preset : {"dgx-a100", "dgx-h100", "dgx-b200", "gb200-nvl72", "l40s-pcie"}) {
    for (const int ranks : {2, 4, 8, 16}) {
      const Planner planner(preset_tiers(preset, ranks), {.nccl = true});
      for (const CollectiveKind kind : all_kinds())
        EXPECT_THAT(names_for(planner, call_of(kind, kKiB, ranks)), ::testing::Contains("nccl"));
    }
  }
}

TEST(Planner, NcclIsNotGivenOperatorsThatItLacks) {
  const Planner planner(preset_tiers("dgx-a100", 16), {.nccl = true});
  for (const Collective& call : {Collective{64, 0, all_reduce, DataType::int32, ReduceOp::bit_xor},
                                 {64, 0, all_reduce, DataType::float8_e4m3}})
    EXPECT_THAT(names_for(planner, call), UnorderedElementsAre("nccl-fold", "rail-staged", "staged"));
}

TEST(Planner, AsksOnlyForTheNcclCommunicatorsThatItCanUse) {
  const auto needs = [](const char* preset, int ranks, PlannerOptions options = {}) {
    options.nccl = true;
    return Planner(preset_tiers(preset, ranks), options).nccl_needs();
  };
  EXPECT_EQ(needs("dgx-a100", 8), (NcclNeeds{false, false}));
  EXPECT_EQ(needs("dgx-a100", 8, {.algorithm = "nccl"}), (NcclNeeds{true, false}));
  EXPECT_EQ(needs("dgx-h100", 8), (NcclNeeds{true, false}));
  EXPECT_EQ(needs("dgx-h100", 16), (NcclNeeds{true, true}));
  EXPECT_EQ(needs("gb200-nvl72", 72), (NcclNeeds{true, false}));
  EXPECT_EQ(needs("gb200-nvl72", 144), (NcclNeeds{true, true}));
  EXPECT_EQ(needs("l40s-pcie", 8), (NcclNeeds{true, false}));
  EXPECT_EQ(needs("dgx-h100", 13), (NcclNeeds{true, false}));
  EXPECT_EQ(needs("dgx-h100", 16, {.reproducible = true}), (NcclNeeds{true, false}));
  EXPECT_EQ(Planner(preset_tiers("dgx-h100", 16), {}).nccl_needs(), NcclNeeds{});
}

TEST(Planner, NeedsFewerNcclCommunicatorsIfTheCallerHasOne) {
  const auto needs = [](const char* preset, int ranks, PlannerOptions options = {}) {
    options.nccl = true;
    return Planner(preset_tiers(preset, ranks), options).own_nccl_needs();
  };
  EXPECT_EQ(needs("dgx-h100", 8), (NcclNeeds{false, false}));
  EXPECT_EQ(needs("gb200-nvl72", 72), (NcclNeeds{false, false}));
  EXPECT_EQ(needs("l40s-pcie", 8), (NcclNeeds{false, false}));
  EXPECT_EQ(needs("dgx-h100", 13), (NcclNeeds{false, false}));
  EXPECT_EQ(needs("dgx-h100", 32), (NcclNeeds{false, false}));
  EXPECT_EQ(needs("dgx-h100", 16, {.algorithm = "nccl"}), (NcclNeeds{false, false}));
  EXPECT_EQ(needs("dgx-h100", 16), (NcclNeeds{false, true}));
  EXPECT_EQ(needs("dgx-h100", 32, {.tuned = {{all_gather, kMiB, 2 * kMiB, "rail-nccl"}}}),
            (NcclNeeds{false, true}));
  EXPECT_EQ(needs("dgx-h100", 16, {.algorithm = "rail-nccl"}), (NcclNeeds{true, true}));
  EXPECT_EQ(needs("dgx-h100", 16, {.reproducible = true}), (NcclNeeds{true, false}));
  EXPECT_EQ(needs("l40s-pcie", 8, {.reproducible = true}), (NcclNeeds{true, false}));
}

TEST(Planner, ChoosesNoPlanWhoseNcclCommunicatorIsMissing) {
  const auto choice = [](NcclNeeds own, const Collective& call) {
    const PlannerOptions options{.algorithm = "rail-nccl", .nccl = true, .own_nccl = own};
    return Planner(preset_tiers("dgx-a100", 16), options).choose(call).name;
  };
  const Collective even{800, 0, all_reduce, DataType::float32};
  const Collective odd{801, 0, all_reduce, DataType::float32};
  const Collective lacking{7, 0, all_reduce, DataType::float8_e4m3};
  EXPECT_EQ(choice({false, false}, even), "nccl");
  EXPECT_EQ(choice({false, true}, even), "rail-nccl");
  EXPECT_EQ(choice({false, true}, odd), "nccl");
  EXPECT_EQ(choice({true, true}, odd), "rail-nccl");
  EXPECT_EQ(choice({true, false}, lacking), "nccl-fold");
  EXPECT_EQ(choice({false, false}, lacking), "staged");
}

TEST(Planner, TwoNvl72RacksKeepTheBulkOnNvlink) {
  for (const bool reproducible : {false, true}) {
    const Planner planner(preset_tiers("gb200-nvl72", 144), {.reproducible = reproducible, .nccl = true});
    for (const CollectiveKind kind : {all_reduce, reduce_scatter, all_gather}) {
      std::array<double, 2> bytes{};
      for (const Traffic& traffic : traffic_of(planner, planner.choose(call_of(kind, kGiB, 144))))
        bytes.at(traffic.uses_network) += traffic.bytes;
      EXPECT_GT(bytes[1], 0);
      EXPECT_LT(bytes[1] / (bytes[0] + bytes[1]), reproducible && reduces(kind) ? 0.07 : 0.02)
          << name_of(kind);
    }
  }
}

TEST(Planner, TwoNvl72RacksLoadEveryNicAlike) {
  const Tiers tiers = preset_tiers("gb200-nvl72", 144);
  const Collective call = call_of(all_reduce, 36 * kMiB, 144);
  // A rank has a NIC to itself. For Weft's own schedule, count what each sends to the other rack.
  const Planner planner(tiers, {.reproducible = true, .nccl = true});
  const Plan plan = planner.choose(call);
  ASSERT_EQ(plan.name, "nccl-fold");
  const StepStreams streams = streams_of(*plan.front().schedule, call, planner.job().nvlink_domains);
  for (int rank = 0; rank < 144; ++rank) {
    double bytes = 0;
    while (const Step* const step = streams(rank)) {
      const Operand& to = step->destinations[0];
      if (to.is_link() && to.peer / 72 != rank / 72) bytes += static_cast<double>(step->count) * 4;
    }
    EXPECT_NEAR(bytes / static_cast<double>(call.bytes()), 1.0 / 8, 0.05 / 8) << rank;
  }
  EXPECT_EQ(nics_used(planner, plan), 144);

  const Planner with_nccl(tiers, {.nccl = true});
  EXPECT_EQ(nics_used(with_nccl, with_nccl.choose(call)), 144);
  const Planner leaders(preset_tiers("gb200-nvl72", 144, MemoryKind::host), {.algorithm = "leader-ring"});
  EXPECT_EQ(nics_used(leaders, leaders.choose(call)), 36);
  const Planner one_rack(preset_tiers("gb200-nvl72", 72), {.nccl = true});
  EXPECT_EQ(nics_used(one_rack, one_rack.choose(call)), 0);
}

TEST(Planner, RaggedHostsEmployEveryRankWhereTheNetworkIsFast) {
  const Topology topology = make_preset("dgx-h100", {.hosts = 2});
  const Planner planner(Tiers(topology, MemoryKind::host, fill_hosts(topology, 8, 5)), {});
  EXPECT_EQ(planner.choose(call_of(all_reduce, 16 * kMiB, 8)).name, "direct");
}

TEST(Planner, RanksThatShareCoresSendTheFewestMessages) {
  const Tiers tiers = plain_tiers(round_robin(16, 16));
  const Collective call = call_of(all_reduce, 8, 16);
  EXPECT_EQ(Planner(tiers, {}).choose(call).name, "doubling");
  EXPECT_EQ(Planner(tiers, {.shared_cores = 2}).choose(call).name, "tree");
}

TEST(Planner, RanksThatShareCoresStillUseEveryRail) {
  const Topology topology = make_preset("dgx-h100", {.hosts = 4});
  const Tiers tiers(topology, MemoryKind::host, fill_hosts(topology, 32, 8));
  const Plan plan = Planner(tiers, {.shared_cores = 2}).choose(call_of(all_reduce, 64 * kMiB, 32));
  EXPECT_TRUE(plan.name.starts_with("rail-")) << plan.name;
}

TEST(Planner, AForcedNameHoldsWhereItCanServe) {
  const Planner planner(plain_tiers(in_order({2, 2, 2})), {.algorithm = "rail-ring"});
  EXPECT_EQ(planner.choose(call_of(all_reduce, 8, 6)).name, "rail-ring");
  EXPECT_EQ(planner.choose(call_of(all_reduce, 8, 6)).reason, Reason::forced);
  EXPECT_EQ(planner.choose(call_of(broadcast, 8, 6)).reason, Reason::predicted);
  const Planner reproducible(plain_tiers(in_order({2, 2, 2})),
                             {.algorithm = "rail-ring", .reproducible = true});
  EXPECT_NE(reproducible.choose(call_of(all_reduce, kGiB, 6)).name, "rail-ring");
  EXPECT_EQ(reproducible.choose(call_of(all_reduce, kGiB, 6, DataType::int32)).name, "rail-ring");
  EXPECT_THAT([] { Planner(plain_tiers({0, 1}), {.algorithm = "rnig"}); },
              ThrowsMessage<Failure>(HasSubstr("rail-ring")));
}

TEST(Planner, ServesAHundredThousandGpus) {
  for (const MemoryKind memory : {MemoryKind::host, MemoryKind::gpu}) {
    const Planner planner(plain_tiers(in_order(std::vector(12'500, 8)), memory), {.reproducible = true});
    for (const CollectiveKind kind : all_kinds())
      EXPECT_GT(planner.choose(call_of(kind, kGiB, 100'000, DataType::bfloat16)).predicted_us, 0);
  }
}

TEST(Grouping, FindsTheSubtreesThatLieInsideHosts) {
  const auto subtree = [](const std::vector<int>& hosts) {
    return Grouping::hosts(plain_tiers(hosts)).subtree_size();
  };
  EXPECT_EQ(subtree(in_order({72, 72})), 8);
  EXPECT_EQ(subtree(in_order({6, 6, 6})), 2);
  EXPECT_EQ(subtree(in_order({4, 8, 3})), 4);
  EXPECT_EQ(subtree(in_order({5, 3})), 1);
  EXPECT_EQ(subtree(round_robin(8, 4)), 1);
  EXPECT_EQ(Grouping::nvlink_domains(preset_tiers("gb200-nvl72", 81)).sizes(), (Extent{9, 72}));
  EXPECT_EQ(Grouping::hosts(preset_tiers("gb200-nvl72", 81)).sizes(), (Extent{1, 4}));
}

}  // namespace
}  // namespace weft
