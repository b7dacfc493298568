#include "topology/model/switch_levels.h"

#include <algorithm>
#include <set>

#include "topology/model/disjoint_sets.h"

namespace weft {
namespace {

using Kind = Cable::End::Kind;

// Fat trees have up to four levels. The cap keeps a long chain of switches from costing its length squared.
constexpr int kMaxLevel = 8;

bool joins_switches(const Cable& cable) {
  return cable.a.kind == Kind::network_switch && cable.b.kind == Kind::network_switch &&
         cable.a.index != cable.b.index;
}

std::vector<std::vector<int>> find_neighbours(const Fabric& fabric) {
  std::vector<std::vector<int>> neighbours(fabric.switches.size());
  for (const Cable& cable : fabric.cables) {
    if (!joins_switches(cable)) continue;
    neighbours[cable.a.index].push_back(cable.b.index);
    neighbours[cable.b.index].push_back(cable.a.index);
  }
  for (std::vector<int>& list : neighbours) {
    std::ranges::sort(list);
    list.erase(std::unique(list.begin(), list.end()), list.end());
  }
  return neighbours;
}

void add(std::optional<double>& sum, const std::optional<double>& rate) {
  sum = sum && rate ? std::optional(*sum + *rate) : std::nullopt;
}

}  // namespace

std::vector<Attachment> find_attachments(const Fabric& fabric) {
  std::vector<Attachment> attachments;
  for (int index = 0; index < std::ssize(fabric.cables); ++index) {
    const Cable& cable = fabric.cables[index];
    const auto& [top, bottom] = std::minmax(cable.a, cable.b);
    if (top.kind != Kind::network_switch || bottom.kind == Kind::network_switch) continue;
    if (bottom.kind == Kind::host) {
      attachments.push_back({bottom.index, std::nullopt, top.index, index});
    } else if (const Adapter& adapter = fabric.adapters[bottom.index]; !adapter.is_aggregation_node) {
      attachments.push_back({adapter.host, bottom.index, top.index, index});
    }
  }
  return attachments;
}

void assign_switch_levels(Fabric& fabric) {
  std::vector<Switch>& switches = fabric.switches;
  if (std::ranges::all_of(switches, &Switch::level)) return;
  const std::vector<std::vector<int>> neighbours = find_neighbours(fabric);
  std::vector<int> hosts(switches.size());
  for (const Attachment& attachment : find_attachments(fabric)) ++hosts[attachment.network_switch];

  std::set<std::vector<int>> leaf_uplinks;
  for (int index = 0; index < std::ssize(switches); ++index) {
    // A spine may carry a management server or two: most of its neighbours then have far more hosts.
    const auto busier =
        std::ranges::count_if(neighbours[index], [&](int other) { return hosts[other] > 2 * hosts[index]; });
    const bool spine = busier >= 2 && 2 * busier > std::ssize(neighbours[index]);
    if (switches[index].level == 0 && hosts[index] > 0 && !spine) switches[index].level = 1;
    if (switches[index].level == 1 && !neighbours[index].empty()) leaf_uplinks.insert(neighbours[index]);
  }

  std::vector<int> queue;
  for (int index = 0; index < std::ssize(switches); ++index) {
    // A leaf whose hosts are all off is still cabled like a leaf.
    if (switches[index].level == 0 && leaf_uplinks.contains(neighbours[index])) switches[index].level = 1;
    if (switches[index].level > 0) queue.push_back(index);
  }
  std::ranges::stable_sort(queue, {}, [&](int index) { return switches[index].level; });
  for (size_t next = 0; next < queue.size(); ++next) {
    const int below = queue[next];
    for (const int above : neighbours[below]) {
      if (switches[above].level != 0) continue;
      switches[above].level = std::min(switches[below].level + 1, kMaxLevel);
      queue.push_back(above);
    }
  }
}

std::optional<double> SwitchLevel::Pod::oversubscription() const {
  if (!to_hosts_gbit_per_s || !up_gbit_per_s || *up_gbit_per_s == 0) return std::nullopt;
  return *to_hosts_gbit_per_s / *up_gbit_per_s;
}

std::vector<SwitchLevel> find_switch_levels(const Fabric& fabric) {
  const auto level_of = [&](int index) { return std::min(fabric.switches[index].level, kMaxLevel); };
  const int count = static_cast<int>(fabric.switches.size());
  int top = 0;
  for (int index = 0; index < count; ++index) top = std::max(top, level_of(index));
  const std::vector<Attachment> attachments = find_attachments(fabric);

  std::vector<SwitchLevel> levels(top);
  DisjointSets sets(count);
  for (int level = 1; level <= top; ++level) {
    for (const Cable& cable : fabric.cables) {
      if (joins_switches(cable) && std::max(level_of(cable.a.index), level_of(cable.b.index)) == level) {
        sets.join(cable.a.index, cable.b.index);
      }
    }
    auto& [pod_of, pods] = levels[level - 1];
    pod_of.assign(count, -1);
    for (int index = 0; index < count; ++index) {
      if (level_of(index) > level) continue;
      const int first = sets.find(index);
      if (first == index) pods.emplace_back();
      pod_of[index] = first == index ? static_cast<int>(pods.size()) - 1 : pod_of[first];
    }
    for (const Attachment& attachment : attachments) {
      const int pod = pod_of[attachment.network_switch];
      if (pod >= 0) add(pods[pod].to_hosts_gbit_per_s, fabric.cables[attachment.cable].gbit_per_s);
    }
    for (const Cable& cable : fabric.cables) {
      if (!joins_switches(cable)) continue;
      const auto [outside, inside] = std::minmax(pod_of[cable.a.index], pod_of[cable.b.index]);
      if (outside < 0 && inside >= 0) add(pods[inside].up_gbit_per_s, cable.gbit_per_s);
    }
  }
  return levels;
}

}  // namespace weft
