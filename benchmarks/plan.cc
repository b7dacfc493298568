// How long planning takes: to set the planner up, to choose for a call, and to work out a step.
#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "collectives/planner.h"
#include "collectives/schedule/cursor.h"
#include "support/deadline.h"
#include "topology/catalogue/presets.h"

namespace weft {
namespace {

template <class Work>
double median_us(int times, const Work& work) {
  std::vector<double> samples(times);
  for (double& sample : samples) {
    const auto start = Clock::now();
    work();
    sample = Seconds(Clock::now() - start).count() * 1e6;
  }
  std::ranges::sort(samples);
  return samples[times / 2];
}

void time_job(const char* preset, int ranks, MemoryKind memory) {
  const Topology topology = make_preset(preset, {.ranks = ranks});
  const Placement placement = fill_hosts(topology, ranks);
  std::optional<Tiers> tiers;
  const double tiers_us = median_us(3, [&] { tiers.emplace(topology, memory, placement); });
  const Tiers& built = tiers.emplace(topology, memory, placement);
  const double planner_us = median_us(101, [&] { const Planner planner(built, {.nccl = true}); });

  const Planner planner(built, {.nccl = true});
  double slowest_us = 0;
  for (int kind = 0; kind < kCollectiveKindCount; ++kind) {
    for (const size_t count : {1, 1 << 10, (1 << 20) + 1}) {
      const Collective call{
          .count = count, .kind = static_cast<CollectiveKind>(kind), .type = DataType::bfloat16};
      if (call.kind != CollectiveKind::barrier)
        slowest_us = std::max(slowest_us, median_us(101, [&] { planner.choose(call); }));
    }
  }
  fmt::print("{:<12} {:>7} {:<6} {:>12.1f} {:>12.1f} {:>14.1f}\n", preset, ranks,
             memory == MemoryKind::gpu ? "GPU" : "host", tiers_us, planner_us, slowest_us);
}

void time_steps(size_t bytes) {
  const Topology topology = make_preset("dgx-h100", {.hosts = 4});
  const Planner planner(Tiers(topology, MemoryKind::host, fill_hosts(topology, 8, 2)), {});
  const Collective call{.count = bytes / 4, .kind = CollectiveKind::all_reduce, .type = DataType::float32};
  const Plan plan = planner.choose(call);
  ScheduleCursor cursor(planner.job().hosts, 0);
  int steps = 0;
  const double time_us = median_us(101, [&] {
    cursor.start(*plan.front().schedule, call);
    for (steps = 0; cursor.next() != nullptr;) ++steps;
  });
  fmt::print("{} by {} on 4 x 2 ranks: {} steps, {:.0f} ns each\n", format_bytes(bytes), plan.name, steps,
             time_us * 1e3 / steps);
}

}  // namespace
}  // namespace weft

int main() {
  using weft::MemoryKind;
  fmt::print("{:<12} {:>7} {:<6} {:>12} {:>12} {:>14}\n", "preset", "ranks", "memory", "Tiers (us)",
             "Planner (us)", "choose (us)");
  for (const int ranks : {8, 32, 100'000}) {
    weft::time_job("dgx-h100", ranks, MemoryKind::host);
    weft::time_job("dgx-h100", ranks, MemoryKind::gpu);
  }
  weft::time_job("gb200-nvl72", 100'000, MemoryKind::gpu);
  weft::time_steps(8);
  weft::time_steps(64 * weft::kMiB);
}
