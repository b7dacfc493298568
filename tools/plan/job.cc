#include "tools/plan/job.h"

#include <algorithm>

#include "collectives/kernel_limits.h"
#include "collectives/tuning_table.h"
#include "control/settings.h"
#include "runtime/bootstrap/saved_tuning.h"
#include "support/text.h"
#include "tools/topo/live.h"
#include "topology/catalogue/presets.h"
#include "topology/read/read.h"

namespace weft::tools {
namespace {

int ceiling(int value, int divisor) { return (value + divisor - 1) / divisor; }

bool is_live(const JobOptions& options) { return !options.preset && options.sources.empty(); }

std::optional<Topology> load(const JobOptions& options) {
  if (!options.sources.empty()) return read_topology(options.sources, "");
  if (!options.preset) return discover_cluster(true);
  PresetOptions preset{options.hosts, options.ranks,
                       options.network == "ethernet" ? Network::ethernet : Network::infiniband};
  if (!options.hosts && options.ranks && options.ranks_per_host)
    preset.hosts = ceiling(*options.ranks, *options.ranks_per_host);
  return make_preset(*options.preset, preset);
}

// A rank a GPU; without GPUs, a rank a core.
int natural_ranks(const Topology& topology, std::optional<int> ranks_per_host) {
  int64_t ranks = 0;
  for (int host = 0; host < topology.host_count(); ++host) {
    const Hardware& hardware = topology.hardware(host);
    const int cores = std::max(1, static_cast<int>(hardware.cores.size()));
    ranks += ranks_per_host.value_or(hardware.gpu_count() > 0 ? hardware.gpu_count() : cores);
  }
  if (ranks > kMaxPlannedRanks)
    fail(ErrorCode::invalid_argument, "that makes {} ranks, and at most {} can be planned for", ranks,
         kMaxPlannedRanks);
  return static_cast<int>(ranks);
}

Placement place_ranks(const Topology& topology, const JobOptions& options) {
  if (topology.host_count() == 0) fail(ErrorCode::invalid_argument, "the topology has no hosts");
  std::optional<int> per_host = options.ranks_per_host;
  const int ranks = options.ranks ? *options.ranks : natural_ranks(topology, per_host);
  // A launcher starts as many ranks as it is told to, whatever the GPUs and cores.
  if (is_live(options) && !per_host) per_host = ceiling(ranks, topology.host_count());
  Placement placement =
      in_context("--ranks and --ranks-per-host", [&] { return fill_hosts(topology, ranks, per_host); });
  if (!options.round_robin) return placement;

  std::vector<std::pair<int, RankPlace>> turns;
  for (const RankPlace& place : placement) {
    const bool same_host = !turns.empty() && turns.back().second.host == place.host;
    turns.emplace_back(same_host ? turns.back().first + 1 : 0, place);
  }
  std::ranges::stable_sort(turns, {}, &std::pair<int, RankPlace>::first);
  std::ranges::transform(turns, placement.begin(), &std::pair<int, RankPlace>::second);
  return placement;
}

// As a job on these hosts finds them; 0 if each rank has its own.
int shared_cores(const Topology& topology, const Placement& placement, const JobOptions& options) {
  const auto ranks = static_cast<int>(placement.size());
  int cores = options.shared_cores.value_or(ranks);
  if (!options.shared_cores && is_live(options)) {
    std::vector<int> on_host(topology.host_count());
    for (const RankPlace& place : placement) {
      const int usable = topology.hardware(place.host).usable_cpus();
      cores -= usable > 0 && ++on_host[place.host] > usable;
    }
  }
  return cores < ranks ? cores : 0;
}

}  // namespace

std::optional<Planner> make_planner(const JobOptions& options) {
  const std::optional<Topology> topology = load(options);
  if (!topology) return std::nullopt;
  const Placement placement = place_ranks(*topology, options);
  const bool on_gpu = options.device.empty() ? placement.front().gpu.has_value() : options.device == "cuda";
  const Tiers tiers(*topology, on_gpu ? MemoryKind::gpu : MemoryKind::host, placement);
  const int most_ranks = on_gpu ? kMaxCudaRanks : kMaxHostRanks;
  if (tiers.ranks_per_host().max > most_ranks)
    fail(ErrorCode::invalid_argument, "at most {} ranks of a host can use {} memory", most_ranks,
         on_gpu ? "GPU" : "host");

  const Settings& settings = process_settings();
  PlannerOptions planning{
      .algorithm = options.algorithm.value_or(settings.algorithm),
      .max_blocks = settings.max_blocks,
      .reproducible = options.reproducible || settings.reproducible,
      .shared_cores = shared_cores(*topology, placement, options),
      .nccl = settings.nccl && !options.no_nccl,
      .gpu_direct = options.gpu_direct,
      .peer_access = settings.p2p && !options.no_peer_access && std::ranges::all_of(tiers, &Tier::all_pairs)};
  if (const std::string path = options.tuning.value_or(settings.tuning); path.empty()) {
    planning.tuned =
        saved_choices_for(read_saved_tables(tiers.ranks()), JobShape::of(JobModel(tiers, planning)), true);
  } else if (!is_tuning_off(path)) {
    planning.tuned = in_context(path, [&] {
      return choices_for(read_tuning_table(read_text_file(path, kMaxTuningTableBytes)),
                         JobShape::of(JobModel(tiers, planning)));
    });
  }
  return Planner(tiers, std::move(planning));
}

}  // namespace weft::tools
