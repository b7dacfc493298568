// A cluster in rows: the upper switch levels, groups of leaves, their hosts, and the racks.

#include <algorithm>
#include <map>
#include <set>

#include "support/text.h"
#include "topology/host_list.h"
#include "topology/leaf_groups.h"
#include "topology/read/names.h"
#include "topology/write/describe.h"
#include "topology/write/graph.h"

namespace weft {
namespace {

using Kind = Cable::End::Kind;
using Style = Graph::Style;

// What fits across a screen.
constexpr size_t kMostColumns = 8;
constexpr size_t kMostUnfolded = 4;
constexpr size_t kNameWidth = 24;

// The box gives their number already.
std::string first_names(std::vector<std::string> names) {
  const std::string list = fold_host_list(std::move(names));
  return list.size() <= kNameWidth ? list
                                   : list.substr(0, std::min(list.rfind(',', kNameWidth), kNameWidth)) + "…";
}

// One or more leaf groups, or racks, drawn as one.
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

class ClusterPicture {
 public:
  ClusterPicture(Graph& graph, const Topology& topology)
      : graph_(graph),
        topology_(topology),
        fabric_(topology.fabric()),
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
    const std::vector<int> racks = draw_racks();
    return racks.empty() ? host_row_ : racks;
  }

 private:
  void draw_switches(const std::vector<int>& switches, const std::string& remark) {
    const int node = graph_.node(Style::network, {describe_switches(fabric_, switches), remark,
                                                  first_names(switch_names(fabric_, switches))});
    for (const int index : switches) node_of_switch_[index] = node;
  }

  void draw_cables() {
    std::map<std::pair<int, int>, Bundle> bundles;
    for (const Cable& cable : fabric_.cables) {
      if (cable.a.kind != Kind::network_switch || cable.b.kind != Kind::network_switch) continue;
      const auto height = [&](int index) {
        return std::pair(fabric_.switches[index].level, node_of_switch_[index]);
      };
      const auto [lower, upper] = std::minmax({height(cable.a.index), height(cable.b.index)});
      if (lower != upper) bundles[{upper.second, lower.second}].add(cable);
    }
    for (const auto& [ends, bundle] : bundles)
      graph_.edge(Style::network, ends.first, ends.second, bundle.text());
  }

  void draw_hosts(const LeafGroup& group) {
    if (group.hosts.empty() && group.hostless_adapters == 0) return;
    const int node = graph_.node(
        Style::host,
        {group.hosts.empty() ? "" : count_of(group.hosts.size(), "host"),
         first_names(host_names(topology_, group.hosts)),
         group.hostless_adapters > 0 ? count_of(group.hostless_adapters, "unnamed adapter") : ""});
    host_row_.push_back(node);
    std::map<int, Bundle> bundles;
    if (!group.switches.empty()) bundles[node_of_switch_[group.switches.front()]];
    for (const int host : group.hosts) {
      node_of_host_[host] = node;
      for (const Uplink& uplink : topology_.uplinks(host)) {
        bundles[node_of_switch_[uplink.attachment.network_switch]].add(
            fabric_.cables[uplink.attachment.cable]);
      }
    }
    for (const auto& [above, bundle] : bundles)
      graph_.edge(Style::network, above, node, bundle.count() > 0 ? bundle.text() : "");
  }

  std::vector<int> draw_racks() {
    std::map<std::string, LeafGroup> by_name;
    for (int index = 0; index < topology_.host_count(); ++index)
      by_name[topology_.host(index).rack()].hosts.push_back(index);
    by_name.erase("");
    std::vector<LeafGroup> racks;
    racks.reserve(by_name.size());
    for (auto& [name, rack] : by_name) racks.push_back(std::move(rack));

    std::vector<int> row;
    for (const auto& [all, count] : fold(racks, fabric_)) {
      const int first = all.hosts.front();
      const Hardware& hardware = topology_.hardware(first);
      const bool nvlink = !topology_.host(first).nvlink_fabric.empty() || hardware.rack_trays;
      size_t gpus = 0;
      size_t cpus = 0;
      std::set<int> above;
      for (const int host : all.hosts) {
        gpus += topology_.hardware(host).gpu_count();
        cpus += topology_.hardware(host).packages.size();
        above.insert(node_of_host_[host]);
      }
      const std::string parts =
          join({count_of(all.hosts.size(), nvlink ? "tray" : "host"), cpus > 0 ? count_of(cpus, "CPU") : "",
                gpus > 0 ? count_of(gpus, "GPU") : ""},
               ", ");
      const char* kind = nvlink ? "NVLink domain" : "block";
      const bool is_short = std::ssize(all.hosts) < count * hardware.rack_trays.value_or(0);
      row.push_back(graph_.node(
          is_short ? Style::fault
          : nvlink ? Style::nvlink
                   : Style::pcie,
          {count > 1 ? count_of(count, kind)
                     : fmt::format("{} {}", kind, first_names({topology_.host(first).rack()})),
           parts,
           hardware.rack_switch_trays ? count_of(count * *hardware.rack_switch_trays, "NVLink switch tray")
                                      : ""}));
      for (const int node : above) graph_.edge(nvlink ? Style::nvlink : Style::pcie, node, row.back());
    }
    return row;
  }

  Graph& graph_;
  const Topology& topology_;
  const Fabric& fabric_;
  std::vector<int> node_of_switch_;
  std::vector<int> node_of_host_;
  std::vector<int> host_row_;
};

}  // namespace

std::vector<int> draw_cluster(Graph& graph, const Topology& topology) {
  return ClusterPicture(graph, topology).draw();
}

}  // namespace weft
