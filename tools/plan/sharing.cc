#include "tools/plan/sharing.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "topology/model/tier_rates.h"
#include "topology/model/uplink_load.h"

namespace weft::tools {
namespace {

constexpr int kNowhere = -1;

template <class Range, class Label>
bool are_together(const Range& range, Label label) {
  const int first = label(range.front());
  return first != kNowhere &&
         std::ranges::all_of(range, [&](const auto& each) { return label(each) == first; });
}

// Numbers the labels in the order in which they appear, which keeps only who is with whom.
template <class Range, class Label>
void append_pattern(std::vector<double>& key, const Range& range, Label label) {
  std::unordered_map<int, int> numbers{{kNowhere, kNowhere}};
  for (const auto& each : range)
    key.push_back(numbers.try_emplace(label(each), static_cast<int>(numbers.size())).first->second);
}

// All that the rates of a host's links depend on.
std::vector<double> key_of_hardware(const Topology& topology, int host) {
  std::vector<double> key{1.0 * topology.type_index(host),
                          static_cast<double>(topology.uplinks(host).size())};
  for (const auto& [at, nic, rail] : topology.uplinks(host)) {
    key.insert(key.end(),
               {1.0 * nic.value_or(kNowhere), topology.fabric().cables[at.cable].gbit_per_s.value_or(0),
                static_cast<double>(topology.fabric().switches[at.network_switch].network)});
  }
  return key;
}

Tier network_of(const Job& job, const Placement& places) {
  Tier tier;
  rate_network(tier, job.topology, find_host_loads(job.topology, places), job.memory);
  return tier;
}

// Each group's links of one kind. Returns, for each group, the most groups on one of its links.
std::vector<int> count_users(const std::vector<std::set<int>>& links_of_group) {
  std::map<int, int> users;
  for (const std::set<int>& links : links_of_group) {
    for (const int link : links) ++users[link];
  }
  std::vector<int> most(links_of_group.size(), 1);
  for (size_t group = 0; group < most.size(); ++group) {
    for (const int link : links_of_group[group]) most[group] = std::max(most[group], users[link]);
  }
  return most;
}

// The PCIe switches, and trees of them, that traffic between these GPUs must leave. Each is known by its
// first GPU.
std::set<int> pcie_uplinks(const Hardware& hardware, const std::set<int>& gpus, Distance within) {
  std::set<int> switches;
  for (const int gpu : gpus) {
    int first = 0;
    while (first < gpu && hardware.distance(gpu, first) > within) ++first;
    switches.insert(first);
  }
  return switches.size() > 1 ? switches : std::set<int>{};
}

}  // namespace

Sharing::Sharing(const Job& job, std::span<const Team> groups)
    : job_(job),
      groups_(groups),
      domains_(Grouping::nvlink_domains(Tiers(job.topology, job.memory, job.placement))),
      parts_(groups.size()),
      oversubscription_(groups.size()) {
  std::vector<std::vector<Part*>> on_host(job.topology.host_count());
  for (int group = 0; group < std::ssize(groups); ++group) {
    const Placement places = job.placement_of(groups[group]);
    std::vector<Part>& parts = parts_[group];
    std::unordered_map<int, size_t> part_of_host;
    for (const RankPlace& place : places) {
      const auto [entry, is_new] = part_of_host.try_emplace(place.host, parts.size());
      if (is_new) parts.push_back({.group = group});
      parts[entry->second].places.push_back(place);
    }
    for (Part& part : parts) on_host[part.places.front().host].push_back(&part);
    uses_network_.push_back(
        !are_together(groups[group].ranks(), [&](int rank) { return domains_.group_of(rank); }));
  }
  std::map<std::vector<double>, int> known;
  for (const std::vector<Part*>& parts : on_host) {
    if (!parts.empty()) share_host(parts, known);
  }
  for (const SwitchLevel& level : job.topology.switch_levels()) share_uplinks(level);
}

// Most hosts are divided like an earlier one. `known` has the first share of each way.
void Sharing::share_host(std::span<Part* const> parts, std::map<std::vector<double>, int>& known) {
  const int host = parts.front()->places.front().host;
  std::vector<double> key = key_of_hardware(job_.topology, host);
  int ranks = 0;
  for (const Part* part : parts) {
    ranks += static_cast<int>(part->places.size());
    key.insert(key.end(), {1.0 * ranks, uses_network_[part->group] ? 1.0 : 0.0});
    for (const RankPlace& place : part->places) key.push_back(place.gpu.value_or(kNowhere));
  }
  const auto [entry, is_new] = known.try_emplace(std::move(key), static_cast<int>(shares_.size()));
  for (int index = 0; index < std::ssize(parts); ++index) parts[index]->share = entry->second + index;
  if (!is_new) return;

  Share share;
  rate_shared_memory(share.shared_memory, {{host, ranks}});
  shares_.insert(shares_.end(), parts.size(), share);
  const std::span<Share> shares = std::span(shares_).last(parts.size());
  if (job_.memory == MemoryKind::gpu) share_gpus(parts, shares);
  share_nics(parts, shares);
}

// A GPU's NVLink ports and PCIe link are its own, so only groups on the same GPU share them. A PCIe switch
// has one link to the CPU for all its GPUs.
void Sharing::share_gpus(std::span<Part* const> parts, std::span<Share> shares) const {
  std::vector<std::set<int>> gpus;
  std::vector<bool> uses_pcie;
  for (const Part* part : parts) {
    std::set<int>& own = gpus.emplace_back();
    for (const RankPlace& place : part->places) {
      if (place.gpu) own.insert(*place.gpu);
    }
    uses_pcie.push_back(own.size() > 1 && std::ranges::count(Tiers(job_.topology, job_.memory, part->places),
                                                             LinkKind::pcie, &Tier::link) > 0);
  }
  const std::vector<int> on_gpu = count_users(gpus);
  for (size_t index = 0; index < parts.size(); ++index)
    shares[index].groups_on_gpu = shares[index].groups_on_pcie = on_gpu[index];

  const Hardware& hardware = job_.topology.hardware(parts.front()->places.front().host);
  for (const Distance within : {Distance::pcie_switch, Distance::pcie_switches}) {
    std::vector<std::set<int>> uplinks(parts.size());
    for (size_t index = 0; index < parts.size(); ++index) {
      if (uses_pcie[index]) uplinks[index] = pcie_uplinks(hardware, gpus[index], within);
    }
    const std::vector<int> on_uplink = count_users(uplinks);
    for (size_t index = 0; index < parts.size(); ++index)
      shares[index].groups_on_pcie = std::max(shares[index].groups_on_pcie, on_uplink[index]);
  }
}

// GPUs that have the same nearest NIC share that one. Host memory, and GPUs with spare NICs beside them, draw
// on a pool, of which each group alone would take more than its part.
void Sharing::share_nics(std::span<Part* const> parts, std::span<Share> shares) const {
  const HostType& type = job_.topology.type(parts.front()->places.front().host);
  std::vector<std::set<int>> nearest(parts.size());
  Placement senders;
  double wanted = 0;
  for (size_t index = 0; index < parts.size(); ++index) {
    const Part& part = *parts[index];
    shares[index].network = network_of(job_, part.places);
    if (!uses_network_[part.group]) continue;
    wanted += shares[index].network.nics_per_host;
    for (const RankPlace& place : part.places) {
      senders.push_back(place);
      if (job_.memory == MemoryKind::gpu && place.gpu && type.nic_of_gpu[*place.gpu])
        nearest[index].insert(*type.nic_of_gpu[*place.gpu]);
    }
  }
  if (senders.empty()) return;
  const double on_pool = wanted / network_of(job_, senders).nics_per_host;
  const std::vector<int> on_nic = count_users(nearest);
  for (size_t index = 0; index < parts.size(); ++index) {
    Tier& network = shares[index].network;
    const double users = std::max<double>(on_nic[index], on_pool);
    const double nics = network.nics_per_host / users;
    network.gbyte_per_s /= users;
    network.nics_per_host = std::max(1, static_cast<int>(nics + 1e-9));
    network.nic_gbyte_per_s *= std::min(nics, 1.0);
  }
}

// Only hosts with a group that leaves its pod load that pod's uplinks.
void Sharing::share_uplinks(const SwitchLevel& level) {
  const Topology& topology = job_.topology;
  const auto pod_of_part = [&](const Part& part) {
    return pod_of(topology, level, part.places.front().host);
  };
  std::vector<bool> leaves;
  std::set<int> senders;
  for (size_t group = 0; group < parts_.size(); ++group) {
    leaves.push_back(uses_network_[group] && !are_together(parts_[group], pod_of_part));
    if (!leaves.back()) continue;
    for (const Part& part : parts_[group]) senders.insert(part.places.front().host);
  }
  const UplinkLoad load(topology, level, {senders.begin(), senders.end()});
  for (size_t group = 0; group < parts_.size(); ++group) {
    double& worst = oversubscription_[group].emplace_back(1);
    if (!leaves[group]) continue;
    for (const Part& part : parts_[group])
      worst = std::max(worst, load.oversubscription(part.places.front().host));
  }
}

std::vector<double> Sharing::key_of(int group) const {
  std::vector<double> key = oversubscription_[group];
  const std::vector<int> ranks = groups_[group].ranks();
  append_pattern(key, ranks, [&](int rank) { return job_.placement[rank].host; });
  append_pattern(key, ranks, [&](int rank) { return domains_.group_of(rank); });
  for (const SwitchLevel& level : job_.topology.switch_levels()) {
    append_pattern(key, parts_[group],
                   [&](const Part& part) { return pod_of(job_.topology, level, part.places.front().host); });
  }
  for (const Part& part : parts_[group]) key.push_back(part.share);
  return key;
}

void Sharing::slow_down(int group, Tier& tier) const {
  const double alone = tier.gbyte_per_s;
  for (const Part& part : parts_[group]) {
    const Share& share = shares_[part.share];
    const double rate = is_scale_out(tier.link)                ? share.network.gbyte_per_s
                        : tier.link == LinkKind::shared_memory ? share.shared_memory.gbyte_per_s
                        : tier.link == LinkKind::pcie          ? alone / share.groups_on_pcie
                                                               : alone / share.groups_on_gpu;
    tier.gbyte_per_s = std::min(tier.gbyte_per_s, rate);
    if (!is_scale_out(tier.link)) continue;
    tier.nics_per_host = std::min(tier.nics_per_host, share.network.nics_per_host);
    tier.nic_gbyte_per_s = std::min(tier.nic_gbyte_per_s, share.network.nic_gbyte_per_s);
  }
  if (!is_scale_out(tier.link)) return;
  // Traffic climbs through all the levels below the one at which it turns.
  const std::vector<double>& levels = oversubscription_[group];
  const size_t below = tier.switch_level > 0 ? tier.switch_level - 1 : levels.size();
  for (size_t level = 0; level < below; ++level)
    tier.oversubscription = std::max(tier.oversubscription, levels[level]);
}

}  // namespace weft::tools
