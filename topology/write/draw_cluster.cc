// A cluster in rows: the upper switch levels, groups of leaves, and their hosts on a line for each rail.

#include <algorithm>
#include <map>
#include <set>

#include "support/text.h"
#include "topology/leaf_groups.h"
#include "topology/model/commonest.h"
#include "topology/read/names.h"
#include "topology/write/describe.h"
#include "topology/write/picture.h"

namespace weft {
namespace {

using Kind = Cable::End::Kind;
using Style = Graph::Style;

// What fits across a screen.
constexpr size_t kMostColumns = 8;
constexpr size_t kMostUnfolded = 4;
constexpr size_t kMostRailLines = 16;

// One or more leaf groups, drawn as one.
struct Column {
  LeafGroup all;
  int groups = 0;

  void add(const LeafGroup& group, int count) {
    all.switches.insert(all.switches.end(), group.switches.begin(), group.switches.end());
    all.hosts.insert(all.hosts.end(), group.hosts.begin(), group.hosts.end());
    all.hostless_adapters += group.hostless_adapters;
    groups += count;
  }
};

// Folds groups of equal size if there are too many; then, if need be, all but the largest folds together.
std::vector<Column> fold(const std::vector<LeafGroup>& groups, const Fabric& fabric) {
  std::vector<Column> columns;
  std::map<std::vector<size_t>, size_t> by_shape;
  for (const LeafGroup& group : groups) {
    const size_t level = group.switches.empty() ? 0 : fabric.switches[group.switches.front()].level;
    const size_t alone = groups.size() <= kMostUnfolded ? columns.size() : 0;
    const size_t place =
        by_shape.try_emplace({alone, level, group.switches.size(), group.hosts.size()}, columns.size())
            .first->second;
    if (place == columns.size()) columns.emplace_back();
    columns[place].add(group, 1);
  }
  if (columns.size() <= kMostColumns) return columns;
  std::ranges::stable_sort(columns, std::greater(),
                           [](const Column& column) { return column.all.hosts.size(); });
  for (; columns.size() > kMostColumns; columns.pop_back())
    columns[kMostColumns - 1].add(columns.back().all, columns.back().groups);
  return columns;
}

// Each leaf's rail, in the groups that have several. It is the one that most of the leaf's cables come from
// or, where the hosts' NICs are unknown, the leaf's place in the order of the adapters' names.
std::map<int, int> find_leaf_rails(const Topology& topology, const std::vector<LeafGroup>& groups) {
  std::map<int, std::map<int, int>> rails;  // tallies, by leaf
  std::map<int, std::map<int, int>> places;
  for (int host = 0; host < topology.host_count(); ++host) {
    int place = 0;
    for (const Uplink& uplink : topology.uplinks(host)) {
      if (uplink.rail) ++rails[uplink.attachment.network_switch][*uplink.rail];
      ++places[uplink.attachment.network_switch][place++];
    }
  }
  std::map<int, int> rail_of_leaf;
  for (const LeafGroup& group : groups) {
    std::vector<int> leaves = group.switches;
    if (leaves.size() < 2 || leaves.size() > kMostRailLines) continue;
    std::ranges::stable_sort(leaves, {}, [&](int leaf) { return commonest(places.at(leaf)).first; });
    const bool known = std::ranges::all_of(leaves, [&](int leaf) { return rails.contains(leaf); });
    for (int place = 0; place < std::ssize(leaves); ++place)
      rail_of_leaf[leaves[place]] = known ? commonest(rails[leaves[place]]).first : place;
  }
  return rail_of_leaf;
}

class ClusterPicture {
 public:
  ClusterPicture(Graph& graph, const Topology& topology, const Marks& marks)
      : graph_(graph),
        topology_(topology),
        fabric_(topology.fabric()),
        marks_(marks),
        node_of_switch_(fabric_.switches.size(), -1),
        node_of_host_(topology.host_count(), -1) {}

  std::vector<int> draw() && {
    std::vector<LeafGroup> groups;
    Column on_spines;  // they hang from their level's box
    for (const LeafGroup& group : find_leaf_groups(topology_)) {
      if (fabric_.switches[group.switches.front()].level == 1) {
        groups.push_back(group);
      } else {
        on_spines.add(group, 1);
      }
    }
    rail_of_leaf_ = find_leaf_rails(topology_, groups);
    const std::vector<Column> columns = fold(groups, fabric_);
    for (const Column& column : columns)
      draw_switches(column.all.switches, column.groups > 1 ? fmt::format("in {} groups", column.groups) : "");
    std::map<int, std::vector<int>> levels;
    for (int index = 0; index < std::ssize(fabric_.switches); ++index) {
      if (node_of_switch_[index] < 0) levels[fabric_.switches[index].level].push_back(index);
    }
    for (const auto& [level, switches] : levels) draw_switches(switches, "");
    draw_cables();

    for (const Column& column : columns) draw_hosts(column.all);
    draw_hosts(on_spines.all);
    LeafGroup unplaced;
    for (int host = 0; host < topology_.host_count(); ++host) {
      if (node_of_host_[host] < 0) unplaced.hosts.push_back(host);
    }
    draw_hosts(unplaced);
    return std::move(node_of_host_);
  }

 private:
  template <class IsFaulty>
  std::vector<Graph::Rail> rails_of(const std::vector<int>& leaves, IsFaulty is_faulty) const {
    std::map<int, bool> faulty;
    for (const int leaf : leaves) {
      if (const auto rail = rail_of_leaf_.find(leaf); rail != rail_of_leaf_.end())
        faulty[rail->second] |= is_faulty(leaf);
    }
    std::vector<Graph::Rail> rails;
    rails.reserve(faulty.size());
    for (const auto& [rail, fault] : faulty) rails.push_back({rail, fault ? Style::fault : Style::network});
    return rails;
  }

  void draw_switches(const std::vector<int>& switches, const std::string& remark) {
    const int node = graph_.node(
        {.style = Style::network,
         .lines = {describe_switches(fabric_, switches), remark,
                   first_names(switch_names(fabric_, switches))},
         .warnings = marks_.lines_of_switches(switches),
         .rails_below = rails_of(switches, [&](int leaf) { return !marks_.of_switch(leaf).empty(); })});
    for (const int index : switches) node_of_switch_[index] = node;
  }

  static bool share_a_warning(const Marks::Warnings& a, const Marks::Warnings& b) {
    return std::ranges::find_first_of(a, b) != a.end();
  }

  void draw_cables() {
    std::map<std::pair<int, int>, Bundle> bundles;
    std::set<std::pair<int, int>> faulty;
    for (const Cable& cable : fabric_.cables) {
      if (cable.a.kind != Kind::network_switch || cable.b.kind != Kind::network_switch) continue;
      const auto height = [&](int index) {
        return std::pair(fabric_.switches[index].level, node_of_switch_[index]);
      };
      const auto [lower, upper] = std::minmax({height(cable.a.index), height(cable.b.index)});
      if (lower == upper) continue;
      bundles[{upper.second, lower.second}].add(cable);
      if (share_a_warning(marks_.of_switch(cable.a.index), marks_.of_switch(cable.b.index)))
        faulty.emplace(upper.second, lower.second);
    }
    for (const auto& [ends, bundle] : bundles)
      graph_.edge(faulty.contains(ends) ? Style::fault : Style::network, ends.first, ends.second,
                  bundle.text());
  }

  // Whether the cable, or the NIC at its end, has a warning.
  bool is_faulty(int host, const Uplink& uplink) const {
    const int device = uplink.nic ? topology_.hardware(host).nic_device(*uplink.nic) : -1;
    const auto is_about_it = [&](const Warning& each) {
      return std::ranges::count(each.devices, device) > 0;
    };
    return share_a_warning(marks_.of_host(host), marks_.of_switch(uplink.attachment.network_switch)) ||
           std::ranges::any_of(marks_.inside(topology_.type_index(host)), is_about_it);
  }

  void draw_hosts(const LeafGroup& group) {
    if (group.hosts.empty() && group.hostless_adapters == 0) return;
    const int own = group.switches.empty() ? -1 : node_of_switch_[group.switches.front()];
    std::map<int, Bundle> bundles;  // by the node above
    if (own >= 0) bundles[own];
    std::set<int> faulty_leaves;
    std::set<int> faulty_nodes;
    for (const int host : group.hosts) {
      for (const Uplink& uplink : topology_.uplinks(host)) {
        const int leaf = uplink.attachment.network_switch;
        bundles[node_of_switch_[leaf]].add(fabric_.cables[uplink.attachment.cable]);
        if (!is_faulty(host, uplink)) continue;
        faulty_leaves.insert(leaf);
        faulty_nodes.insert(node_of_switch_[leaf]);
      }
    }
    const std::vector<Graph::Rail> rails =
        rails_of(group.switches, [&](int leaf) { return faulty_leaves.contains(leaf); });
    const int node = graph_.node(
        {Style::host,
         {rails.empty() ? "" : bundles[own].text(),
          group.hosts.empty() ? "" : count_of(group.hosts.size(), "host"),
          first_names(host_names(topology_, group.hosts)),
          group.hostless_adapters > 0 ? count_of(group.hostless_adapters, "unnamed adapter") : ""},
         marks_.lines_of_hosts(group.hosts),
         rails});
    for (const int host : group.hosts) node_of_host_[host] = node;
    for (const Graph::Rail& rail : rails) graph_.rail_edge(rail, own, node);
    if (!rails.empty()) bundles.erase(own);
    for (const auto& [above, bundle] : bundles) {
      graph_.edge(faulty_nodes.contains(above) ? Style::fault : Style::network, above, node,
                  bundle.count() > 0 ? bundle.text() : "");
    }
  }

  Graph& graph_;
  const Topology& topology_;
  const Fabric& fabric_;
  const Marks& marks_;
  std::map<int, int> rail_of_leaf_;
  std::vector<int> node_of_switch_;
  std::vector<int> node_of_host_;
};

}  // namespace

std::vector<int> draw_cluster(Graph& graph, const Topology& topology, const Marks& marks) {
  return ClusterPicture(graph, topology, marks).draw();
}

}  // namespace weft
