// Every schedule that can be made, on many shapes, through the verifier. Large shapes get a sample of them
// unless SWEEP=full is set. --gtest_shuffle draws other calls.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "tests/collectives/jobs.h"
#include "tests/collectives/verify/verifier.h"
#include "topology/read/read.h"

namespace weft {
namespace {

using enum CollectiveKind;

bool is_full() {
  const char* const sweep = std::getenv("SWEEP");
  return sweep != nullptr && std::string_view(sweep) == "full";
}

void expect_sound(const Schedule& schedule, const Collective& call, const Grouping& hosts,
                  const ScheduleLimits& limits, bool in_place) {
  const std::optional<Flaw> flaw = verify(schedule, call, hosts, limits, in_place);
  if (!flaw) return;
  ADD_FAILURE() << fmt::format("{} by {}{}{}{} on {} ranks of {} hosts: {}", describe(call),
                               name_of(schedule.pattern, schedule.spread), schedule.exact ? ", exact" : "",
                               schedule.in_rounds ? ", in rounds" : "", in_place ? ", in place" : "",
                               hosts.ranks(), hosts.groups(), flaw->message);
}

// Each schedule meets a shape with a short call and with a long one. The type, the operator, the root and the
// rest are drawn at random, with a fixed seed.
class Sweep {
 public:
  ~Sweep() { fmt::print("{} schedules verified\n", verified_); }

  void run(const std::vector<int>& host_of_rank) {
    const Grouping hosts = Grouping::by_label(host_of_rank);
    for (const CollectiveKind kind : all_kinds()) {
      for (const bool exact : {false, true}) {
        if (exact && !reduces(kind)) continue;
        int made = 0;
        for (const ScheduleRequest& request : all_requests(exact)) made += run(request, kind, hosts);
        EXPECT_EQ(made > 0, hosts.ranks() > 1) << name_of(kind) << " on " << hosts.ranks() << " ranks";
      }
    }
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  // The work grows with the square of the ranks.
  bool is_sampled(int ranks) { return is_full() || below(static_cast<size_t>(ranks) * ranks) < 16 * 16; }

  int run(const ScheduleRequest& request, CollectiveKind kind, const Grouping& hosts) {
    Collective call{.kind = kind};
    ScheduleLimits limits = kTinyLimits;
    limits.depth = below(4) == 0 ? 4 : 8;
    if (request.in_rounds) limits.scratch_bytes = 512 * hosts.ranks();
    if (kind != barrier) {
      call.type =
          std::array{DataType::float32, DataType::bfloat16, DataType::float8_e4m3, DataType::int64}[below(4)];
      if (reduces(kind))
        call.op = std::array{ReduceOp::sum, ReduceOp::average, ReduceOp::scaled_sum}[below(3)];
      if (has_root(kind)) call.root = static_cast<int>(below(hosts.ranks()));
      call.count = 1 << 20;
    }
    // Enough slices to fill the pipeline and the links, where that is quick.
    const std::optional<Schedule> longest = make_schedule(request, call, hosts, limits);
    const size_t slice = longest && longest->slices > 1 ? longest->lane_count() * longest->lanes : 32;
    const size_t slices = hosts.ranks() <= 12 ? 12 : hosts.ranks() <= 144 ? 3 : 2;
    int made = 0;
    for (const size_t count : {1 + below(slice + 1), slice * slices - below(slice + 1)}) {
      if (kind != barrier) call.count = count;
      const std::optional<Schedule> schedule = make_schedule(request, call, hosts, limits);
      if (!schedule) continue;
      ++made;
      if (!is_sampled(hosts.ranks())) continue;
      expect_sound(*schedule, call, hosts, limits, below(2) == 0);
      ++verified_;
    }
    return made;
  }

  int verified_ = 0;
  std::mt19937_64 random_{testing::UnitTest::GetInstance()->random_seed() *
                          uint64_t{GTEST_FLAG_GET(shuffle)}};
};

std::vector<int> filled(int ranks, int per_host) {
  std::vector<int> hosts(ranks);
  for (int rank = 0; rank < ranks; ++rank) hosts[rank] = rank / per_host;
  return hosts;
}

TEST(Sweep, OneTo65RanksOnHostsOfTheirOwn) {
  Sweep sweep;
  for (int ranks = 1; ranks <= 65; ++ranks) sweep.run(filled(ranks, 1));
}

TEST(Sweep, OneTo65RanksThatShareHosts) {
  Sweep sweep;
  for (int ranks = 1; ranks <= 65; ++ranks) sweep.run(filled(ranks, std::array{8, 2, 4, 6, 3}[ranks % 5]));
}

TEST(Sweep, RaggedAndRoundRobinHosts) {
  Sweep sweep;
  for (int repeat = 0; repeat < (is_full() ? 8 : 2); ++repeat) {
    for (const std::vector<int>& sizes :
         {std::vector{5, 3}, {3, 5}, {1, 7}, {2, 6}, {4, 4, 3}, {1, 2, 3, 4}, {2, 2, 2, 2}, {8}})
      sweep.run(in_order(sizes));
    sweep.run(round_robin(8, 4));
    sweep.run(round_robin(11, 3));
    sweep.run({0, 0, 1, 1, 0, 0, 2, 2, 1, 1});
  }
}

// With the limits of a real job, and the calls that the planner really makes of them.
void expect_sound_candidates(const Planner& planner, const Collective& call, bool in_place) {
  for (const Plan& plan : planner.candidates(call)) {
    for (const Phase& phase : plan.phases()) {
      if (!phase.schedule) continue;
      ScheduleLimits limits = planner.job().limits;
      if (phase.schedule->in_rounds) limits.scratch_bytes = planner.job().options.gpu_scratch_bytes;
      const Grouping& groups = planner.job().grouping_for(phase);
      Collective part = phase.scheduled();
      expect_sound(*phase.schedule, part, groups, limits, in_place);
      if (!phase.chunks || phase.chunks->count == 1) continue;
      part.count = phase.collective.count - (phase.chunks->count - 1) * part.count;
      expect_sound(phase.chunks->last, part, groups, limits, in_place);
    }
  }
}

TEST(Sweep, CandidatesForLargeCallsOnSmallClusters) {
  for (const std::vector<int>& hosts :
       {in_order({2, 2, 2, 2}), in_order({5, 3}), filled(16, 1), round_robin(8, 4)}) {
    for (const bool reproducible : {false, true}) {
      const Planner planner(plain_tiers(hosts), {.reproducible = reproducible});
      for (const CollectiveKind kind : all_kinds()) {
        const Collective call =
            call_of(kind, 16 * kMiB + 100, planner.job().hosts.ranks(), DataType::bfloat16);
        expect_sound_candidates(planner, call, reproducible);
      }
    }
  }
}

Tiers bridged_pairs() {
  const Topology topology(
      read_inventory("\tGPU0\tGPU1\tGPU2\tGPU3\n"
                     "GPU0\tX\tNV4\tSYS\tSYS\n"
                     "GPU1\tNV4\tX\tSYS\tSYS\n"
                     "GPU2\tSYS\tSYS\tX\tNV4\n"
                     "GPU3\tSYS\tSYS\tNV4\tX\n"));
  return {topology, MemoryKind::gpu, fill_hosts(topology, 4)};
}

TEST(Sweep, CandidatesWithPartialNvlinkOrNone) {
  for (const Tiers& tiers : {bridged_pairs(), preset_tiers("dgx-1", 8), preset_tiers("dgx-1", 13),
                             preset_tiers("l40s-pcie", 3), preset_tiers("l40s-pcie", 16)}) {
    for (const bool peer_access : {false, true}) {
      for (const bool reproducible : {false, true}) {
        const Planner planner(tiers,
                              {.reproducible = reproducible, .nccl = true, .peer_access = peer_access});
        for (const CollectiveKind kind : all_kinds())
          expect_sound_candidates(planner, call_of(kind, 3 * kMiB + 100, tiers.ranks(), DataType::bfloat16),
                                  peer_access);
      }
    }
  }
}

TEST(Sweep, CandidatesWithGpuDirect) {
  for (const Tiers& tiers :
       {preset_tiers("dgx-h100", 24), preset_tiers("gh200", 5), preset_tiers("gh200", 33)}) {
    for (const bool reproducible : {false, true}) {
      const Planner planner(tiers,
                            {.algorithm = "rail-ucx", .reproducible = reproducible, .gpu_direct = true});
      EXPECT_EQ(planner.choose(call_of(all_reduce, kGiB, tiers.ranks())).name, "rail-ucx");
      for (const CollectiveKind kind : all_kinds())
        expect_sound_candidates(planner, call_of(kind, 3 * kMiB + 100, tiers.ranks()), reproducible);
    }
  }
}

class Racks : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Nvl72, Racks, testing::Range(1, 9), testing::PrintToStringParamName());

TEST_P(Racks, SchedulesAndCandidates) {
  const int racks = GetParam();
  const int ranks = 72 * racks;
  if (is_full()) Sweep().run(filled(ranks, 72));

  const Planner planner(preset_tiers("gb200-nvl72", ranks), {.reproducible = true, .nccl = true});
  for (const CollectiveKind kind : all_kinds()) {
    if (!is_full() && racks > 2 && kind != all_reduce && kind != broadcast) continue;
    const bool is_large = kind == all_reduce && racks <= 2;
    const Collective call = call_of(kind, is_large ? 40 * kMiB : 256 * kKiB, ranks, DataType::bfloat16);
    expect_sound_candidates(planner, call, racks % 2 == 0);
  }
}

}  // namespace
}  // namespace weft
