#include "topology/leaf_groups.h"

#include <set>

#include "support/text.h"
#include "topology/model/commonest.h"
#include "topology/model/disjoint_sets.h"

namespace weft {
namespace {

// Bounds the pairs that one host adds.
constexpr size_t kMostRails = 32;

DisjointSets join_leaves(const Topology& topology) {
  const std::vector<Switch>& switches = topology.fabric().switches;
  std::vector<int> hosts(switches.size());
  std::map<std::pair<int, int>, int> shared;
  for (int host = 0; host < topology.host_count(); ++host) {
    std::set<int> leaves;
    for (const Uplink& uplink : topology.uplinks(host)) {
      if (leaves.size() < kMostRails) leaves.insert(uplink.attachment.network_switch);
    }
    for (const int leaf : leaves) {
      ++hosts[leaf];
      for (auto other = leaves.upper_bound(leaf); other != leaves.end(); ++other) ++shared[{leaf, *other}];
    }
  }
  DisjointSets sets(switches.size());
  for (const auto& [pair, both] : shared) {
    const auto [a, b] = pair;
    if (switches[a].level == switches[b].level && 2 * both >= hosts[a] + hosts[b] - both) sets.join(a, b);
  }
  return sets;
}

}  // namespace

std::vector<LeafGroup> find_leaf_groups(const Topology& topology) {
  const std::vector<Switch>& switches = topology.fabric().switches;
  const std::vector<Attachment> attachments = find_attachments(topology.fabric());
  std::vector<bool> serves(switches.size());
  for (const Attachment& attachment : attachments) serves[attachment.network_switch] = true;

  DisjointSets sets = join_leaves(topology);
  std::vector<LeafGroup> groups;
  std::vector<int> group_of(switches.size());
  for (int index = 0; index < std::ssize(switches); ++index) {
    if (!serves[index] && switches[index].level != 1) continue;
    const int first = sets.find(index);
    group_of[index] = first == index ? static_cast<int>(groups.size()) : group_of[first];
    if (first == index) groups.emplace_back();
    groups[group_of[index]].switches.push_back(index);
  }
  for (const Attachment& attachment : attachments) {
    if (!attachment.host) ++groups[group_of[attachment.network_switch]].hostless_adapters;
  }
  for (int host = 0; host < topology.host_count(); ++host) {
    std::map<int, int> cables;
    for (const Uplink& uplink : topology.uplinks(host)) ++cables[group_of[uplink.attachment.network_switch]];
    if (!cables.empty()) groups[commonest(cables).first].hosts.push_back(host);
  }
  for (LeafGroup& group : groups) {
    std::map<int, int> tally;
    for (const int host : group.hosts) ++tally[static_cast<int>(topology.uplinks(host).size())];
    if (!tally.empty()) group.cables_per_host = commonest(tally).first;
  }
  // A sweep finds switches in no useful order.
  std::ranges::stable_sort(groups, natural_less, [&](const LeafGroup& group) -> const std::string& {
    return switches[group.switches.front()].name;
  });
  return groups;
}

}  // namespace weft
