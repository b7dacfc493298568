#include "topology/model/tiers.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "support/error.h"
#include "topology/model/assumptions.h"
#include "topology/model/disjoint_sets.h"
#include "topology/model/tier_rates.h"
#include "topology/model/uplink_load.h"

namespace weft {
namespace {

constexpr int64_t kAlone = -1;

template <class Key>
std::vector<int64_t> keys_of(const Placement& placement, Key key) {
  std::vector<int64_t> keys;
  keys.reserve(placement.size());
  for (const RankPlace& place : placement) keys.push_back(key(place));
  return keys;
}

int64_t within_host(int host, int part) { return int64_t{host} << 32 | part; }

void widen(Extent& extent, int value) {
  extent = {extent.max == 0 ? value : std::min(extent.min, value), std::max(extent.max, value)};
}

template <class T>
void keep_lowest(std::optional<T>& lowest, const std::optional<T>& value) {
  if (value && (!lowest || *value < *lowest)) lowest = value;
}

// For each GPU of a host, the first that NVLink joins it to without passing through a GPU outside the job.
std::vector<int> islands_in_use(const HostType& type, const HostLoad& load) {
  const Hardware& hardware = *type.hardware;
  DisjointSets sets(hardware.gpu_count());
  for (const NvLink& link : hardware.known_nvlinks()) {
    const bool used =
        link.end == NvLink::End::gpu && load.ranks_on_gpu[link.gpu] > 0 && load.ranks_on_gpu[link.peer] > 0;
    if (used) sets.join(link.gpu, link.peer);
    if (link.end == NvLink::End::nvswitch) sets.join(link.gpu, type.nvlink_island[link.gpu]);
  }
  std::optional<int> first_assumed;
  for (int gpu = 0; gpu < hardware.gpu_count(); ++gpu) {
    if (assumed_nvlinks(hardware, gpu) == 0) continue;
    first_assumed = first_assumed.value_or(gpu);
    sets.join(gpu, *first_assumed);
  }
  std::vector<int> islands(hardware.gpu_count());
  for (int gpu = 0; gpu < hardware.gpu_count(); ++gpu) islands[gpu] = sets.find(gpu);
  return islands;
}

}  // namespace

std::string_view to_string(LinkKind link) {
  constexpr std::array kNames{"shared memory",     "same GPU",   "NVLink mesh", "NVSwitch", "PCIe",
                              "multi-host NVLink", "InfiniBand", "RoCE",        "Ethernet"};
  return kNames[static_cast<size_t>(link)];
}

Tiers::Tiers(const Topology& topology, MemoryKind memory, const Placement& placement)
    : memory_(memory), ranks_(static_cast<int>(placement.size())) {
  if (placement.empty()) fail(ErrorCode::invalid_argument, "a job needs at least one rank");
  const std::vector<HostLoad> loads = find_host_loads(topology, placement);
  hosts_ = static_cast<int>(loads.size());
  for (const HostLoad& load : loads) widen(ranks_per_host_, load.ranks);

  if (memory == MemoryKind::gpu) {
    add_gpu_tiers(topology, placement, loads);
  } else if (Tier* tier = add_tier(keys_of(placement, [](const RankPlace& place) { return place.host; }))) {
    rate_shared_memory(*tier, loads);
  }
  if (hosts_ > 1) add_network_tiers(topology, placement, loads);
}

void Tiers::add_gpu_tiers(const Topology& topology, const Placement& placement,
                          const std::vector<HostLoad>& loads) {
  std::vector<std::vector<int>> islands(topology.host_count());
  for (const HostLoad& load : loads) {
    islands[load.host] = islands_in_use(topology.type(load.host), load);
    for (int gpu = 0; gpu < std::ssize(load.ranks_on_gpu); ++gpu) {
      if (load.ranks_on_gpu[gpu] == 0) continue;
      const Gpu& used = topology.hardware(load.host).known_gpus()[gpu];
      keep_lowest(gpu_memory_gbyte_per_s_, used.memory_gbyte_per_s);
      keep_lowest(compute_capability_, used.compute_capability);
    }
  }
  const auto gpu = [](const RankPlace& place) {
    return place.gpu ? within_host(place.host, *place.gpu) : kAlone;
  };
  const auto island = [&](const RankPlace& place) {
    const std::vector<int>& known = islands[place.host];
    return place.gpu && !known.empty() ? within_host(place.host, known[*place.gpu]) : kAlone;
  };
  const auto host = [](const RankPlace& place) { return place.host; };
  std::unordered_map<std::string_view, int64_t> assumed_racks;
  const auto domain = [&](const RankPlace& place) -> int64_t {
    if (!place.gpu || islands[place.host].empty()) return kAlone;
    const Host& tray = topology.host(place.host);
    if (tray.hardware->rack_trays && !tray.rack().empty() && assumed_nvlinks(*tray.hardware, *place.gpu) > 0)
      return assumed_racks.try_emplace(tray.rack(), kAlone - 1 - place.host).first->second;
    return topology.nvlink_domain_of(place.host, *place.gpu).value_or(kAlone);
  };
  if (Tier* tier = add_tier(keys_of(placement, gpu))) rate_same_gpu(*tier, topology, loads);
  if (Tier* tier = add_tier(keys_of(placement, island))) rate_nvlink(*tier, topology, loads, false);
  if (Tier* tier = add_tier(keys_of(placement, host))) rate_pcie(*tier, topology, loads);
  if (Tier* tier = add_tier(keys_of(placement, domain))) rate_nvlink(*tier, topology, loads, true);
}

void Tiers::add_network_tiers(const Topology& topology, const Placement& placement,
                              const std::vector<HostLoad>& loads) {
  Tier network;
  rate_network(network, topology, loads, memory_);
  const auto add = [&](const std::vector<int64_t>& keys, int level) {
    Tier* tier = add_tier(keys);
    if (tier == nullptr) return;
    network.groups = tier->groups;
    network.members = tier->members;
    network.ranks = tier->ranks;
    network.contiguous = tier->contiguous;
    network.switch_level = level;
    *tier = network;
  };
  int level = 1;
  for (const SwitchLevel& switches : topology.switch_levels()) {
    const auto pod = [&](const RankPlace& place) -> int64_t {
      return pod_of(topology, switches, place.host);
    };
    add(keys_of(placement, pod), level++);
    network.oversubscription =
        std::max(network.oversubscription, find_oversubscription(topology, loads, switches));
  }
  add(std::vector<int64_t>(ranks_, 0), 0);
}

Tier* Tiers::add_tier(const std::vector<int64_t>& keys) {
  const Partition* below = partitions_.empty() ? nullptr : &partitions_.back();
  const int member_count = below != nullptr ? static_cast<int>(below->teams.size()) : ranks_;
  const auto member_of = [&](int rank) { return below != nullptr ? below->group_of[rank] : rank; };

  DisjointSets sets(member_count);
  std::unordered_map<int64_t, int> first_with_key;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (keys[rank] == kAlone) continue;
    sets.join(member_of(rank), first_with_key.try_emplace(keys[rank], member_of(rank)).first->second);
  }
  Partition partition;
  std::vector<int> group_of_member(member_count);
  for (int member = 0; member < member_count; ++member) {
    const int first = sets.find(member);
    group_of_member[member] =
        first == member ? static_cast<int>(partition.members.size()) : group_of_member[first];
    if (first == member) partition.members.emplace_back();
    partition.members[group_of_member[member]].push_back(member);
  }
  if (std::ssize(partition.members) == member_count) return nullptr;

  Tier tier{.groups = static_cast<int>(partition.members.size())};
  for (int rank = 0; rank < ranks_; ++rank) partition.group_of.push_back(group_of_member[member_of(rank)]);
  for (const std::vector<int>& group_members : partition.members) {
    std::vector<int> group_ranks;
    for (const int member : group_members) {
      const Team team = below != nullptr ? below->teams[member] : Team(member, 1, 1);
      for (int index = 0; index < team.size(); ++index) group_ranks.push_back(team[index]);
    }
    const Team& team = partition.teams.emplace_back(std::move(group_ranks));
    widen(tier.members, static_cast<int>(group_members.size()));
    widen(tier.ranks, team.size());
    tier.contiguous &= team.is_contiguous();
  }
  partitions_.push_back(std::move(partition));
  return &tiers_.emplace_back(tier);
}

Team Tiers::rail(int tier, int rank) const {
  if (tier == 0) return group(0, group_of(0, rank));
  const int place = group(tier - 1, group_of(tier - 1, rank)).index_of(rank).value_or(0);
  std::vector<int> rail_ranks;
  for (const int member : members(tier, group_of(tier, rank))) {
    const Team& team = group(tier - 1, member);
    if (place < team.size()) rail_ranks.push_back(team[place]);
  }
  return Team(std::move(rail_ranks));
}

}  // namespace weft
