#include "tests/collectives/jobs.h"

#include "topology/catalogue/presets.h"

namespace weft {

std::vector<int> in_order(const std::vector<int>& sizes) {
  std::vector<int> hosts;
  for (int host = 0; host < std::ssize(sizes); ++host) hosts.insert(hosts.end(), sizes[host], host);
  return hosts;
}

std::vector<int> round_robin(int ranks, int hosts) {
  std::vector<int> host_of_rank(ranks);
  for (int rank = 0; rank < ranks; ++rank) host_of_rank[rank] = rank % hosts;
  return host_of_rank;
}

Tiers plain_tiers(const std::vector<int>& host_of_rank, MemoryKind memory) {
  Inventory inventory;
  inventory.hosts.resize(std::ranges::max(host_of_rank) + 1);
  Placement placement;
  for (const int host : host_of_rank) placement.push_back({host});
  return {Topology(std::move(inventory)), memory, placement};
}

Tiers preset_tiers(const char* name, int ranks, MemoryKind memory) {
  const Topology topology = make_preset(name, {.ranks = ranks});
  return {topology, memory, fill_hosts(topology, ranks)};
}

Collective call_of(CollectiveKind kind, size_t bytes, int ranks, DataType type) {
  if (kind == CollectiveKind::barrier) return {};
  const size_t count = bytes / size_of(type) / (has_part_per_rank(kind) ? ranks : 1);
  return {.count = std::max<size_t>(count, 1), .kind = kind, .type = type};
}

std::vector<CollectiveKind> all_kinds() {
  std::vector<CollectiveKind> kinds(kCollectiveKindCount);
  for (int kind = 0; kind < kCollectiveKindCount; ++kind) kinds[kind] = static_cast<CollectiveKind>(kind);
  return kinds;
}

std::vector<ScheduleRequest> all_requests(bool exact) {
  std::vector<ScheduleRequest> requests;
  for (const Spread spread : {Spread::flat, Spread::leaders, Spread::rails}) {
    for (int pattern = 0; pattern <= static_cast<int>(Pattern::chain); ++pattern)
      requests.push_back({static_cast<Pattern>(pattern), spread, exact});
    requests.push_back({Pattern::all_pairs, spread, exact, true});
  }
  return requests;
}

}  // namespace weft
