#include "tools/plan/job.h"

#include <algorithm>
#include <unordered_map>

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

const char* way_to_more_room(const Topology& topology, const JobOptions& options) {
  if (options.preset) return "raise --hosts, or leave it out";
  if (topology.host_count() == 1 && !is_live(options))
    return "for several such hosts, name them before the file, as in 'node[1-8]=FILE'";
  return "--ranks-per-host puts more on each";
}

Placement place_ranks(const Topology& topology, const JobOptions& options) {
  if (topology.host_count() == 0) fail(ErrorCode::invalid_argument, "the topology has no hosts");
  std::optional<int> per_host = options.ranks_per_host;
  const int ranks = options.ranks ? *options.ranks : natural_ranks(topology, per_host);
  // A launcher starts as many ranks as it is told to, whatever the GPUs and cores.
  if (is_live(options) && !per_host) per_host = ceiling(ranks, topology.host_count());
  Placement placement;
  try {
    placement = fill_hosts(topology, ranks, per_host);
  } catch (const Failure& failure) {
    fail(failure.code(), "{}; {}", failure.what(), way_to_more_room(topology, options));
  }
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

}  // namespace

std::string Job::system() const {
  if (is_live(options)) return topology.host_count() == 1 ? "this host" : "this job's hosts";
  if (!options.preset) return printable(join(options.sources, " + "));
  return printable(*options.preset) + (options.network == "ethernet" ? " with Ethernet" : "");
}

bool Job::shares_gpus() const {
  const int gpus = topology.hardware(placement.front().host).gpu_count();
  return gpus > 0 && std::ranges::count(placement, placement.front().host, &RankPlace::host) > gpus;
}

Placement Job::placement_of(const Team& team) const {
  Placement places(team.size());
  for (int index = 0; index < team.size(); ++index) places[index] = placement[team[index]];
  return places;
}

int Job::shared_cores(const Placement& places) const {
  const auto count = static_cast<int>(places.size());
  int cores = options.shared_cores.value_or(count);
  if (!options.shared_cores && is_live(options)) {
    std::unordered_map<int, int> on_host;
    for (const RankPlace& place : places) {
      const int usable = topology.hardware(place.host).usable_cpus();
      cores -= usable > 0 && ++on_host[place.host] > usable;
    }
  }
  return cores < count ? cores : 0;
}

std::optional<Job> load_job(JobOptions options) {
  if (!options.mesh.empty()) {
    if (options.ranks && *options.ranks != options.mesh.ranks())
      fail(ErrorCode::invalid_argument, "the sizes of --mesh multiply to {} ranks, but --ranks is {}",
           options.mesh.ranks(), *options.ranks);
    options.ranks = options.mesh.ranks();
  }
  std::optional<Topology> topology = load(options);
  if (!topology) return std::nullopt;
  if (options.avoids_sharing_gpus && topology->host_count() > 0) {
    const int gpus = topology->hardware(0).gpu_count();
    if (gpus > 0 && options.ranks_per_host > gpus) {
      options.ranks_per_host.reset();
      if (options.preset) return load_job(std::move(options));  // with more hosts
    }
  }
  Placement placement = place_ranks(*topology, options);
  const bool on_gpu = options.device.empty() ? placement.front().gpu.has_value() : options.device == "cuda";
  return Job{std::move(options), std::move(*topology), std::move(placement),
             on_gpu ? MemoryKind::gpu : MemoryKind::host};
}

}  // namespace weft::tools
