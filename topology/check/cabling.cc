#include <set>

#include "support/text.h"
#include "topology/check/checks.h"
#include "topology/leaf_groups.h"
#include "topology/model/commonest.h"
#include "topology/read/names.h"

namespace weft {
namespace {

using Kind = Cable::End::Kind;

std::string switch_port(const Fabric& fabric, const Cable::End& end) {
  return fabric.switches[end.index].name + (end.port > 0 ? fmt::format(" port {}", end.port) : "");
}

// Cables to hosts are compared with the others on their switch, and the rest with those between the same
// levels.
void check_rates(const Topology& topology, std::vector<Warning>& warnings) {
  const Fabric& fabric = topology.fabric();
  const auto peers_of = [&](const Cable& cable) -> std::optional<int> {
    const auto& [top, bottom] = std::minmax(cable.a, cable.b);
    if (top.kind != Kind::network_switch ||
        (bottom.kind == Kind::adapter && fabric.adapters[bottom.index].is_aggregation_node))
      return std::nullopt;
    return bottom.kind == Kind::network_switch
               ? -1 - fabric.switches[top.index].level - fabric.switches[bottom.index].level
               : top.index;
  };
  std::map<int, std::map<double, int>> rates;
  for (const Cable& cable : fabric.cables) {
    if (const auto peers = peers_of(cable); peers && cable.gbit_per_s) ++rates[*peers][*cable.gbit_per_s];
  }
  for (const Cable& cable : fabric.cables) {
    const std::optional<int> peers = peers_of(cable);
    if (!peers || !cable.gbit_per_s) continue;
    const double usual = commonest(rates[*peers]).first;
    if (*cable.gbit_per_s >= usual) continue;
    const auto& [top, bottom] = std::minmax(cable.a, cable.b);
    Warning warning{.kind = "slow-port", .switches = {top.index}};
    if (bottom.kind == Kind::network_switch) {
      warning.device = switch_port(fabric, bottom);
      warning.switches.push_back(bottom.index);
    }
    if (bottom.kind == Kind::host) warning.hosts = host_names(topology, {bottom.index});
    if (bottom.kind == Kind::adapter) {
      const Adapter& adapter = fabric.adapters[bottom.index];
      warning.device = adapter.host ? adapter.name : fmt::format("adapter {:#x}", adapter.guid);
      if (adapter.host) warning.hosts = host_names(topology, {*adapter.host});
    }
    warning.message = fmt::format(
        "the cable from {} to {} runs at {:g} Gb/s{}, and like cables at {:g}; reseat or replace it",
        warning.device.empty() ? "the host" : warning.device, switch_port(fabric, top), *cable.gbit_per_s,
        cable.lanes ? fmt::format(" ({}x)", *cable.lanes) : "", usual);
    warnings.push_back(std::move(warning));
  }
}

void check_uplinks(const Fabric& fabric, std::vector<Warning>& warnings) {
  std::map<int, int> uplinks;  // by leaf
  for (const Cable& cable : fabric.cables) {
    if (cable.a.kind != Kind::network_switch || cable.b.kind != Kind::network_switch || cable.a.port == 0)
      continue;
    const bool a_is_leaf = fabric.switches[cable.a.index].level == 1;
    if (a_is_leaf != (fabric.switches[cable.b.index].level == 1))
      ++uplinks[a_is_leaf ? cable.a.index : cable.b.index];
  }
  std::map<int, int> tally;
  for (const auto& [leaf, count] : uplinks) ++tally[count];
  for (const auto& [leaf, count] : uplinks) {
    const int usual = commonest(tally).first;
    if (count >= usual) continue;
    const std::string& name = fabric.switches[leaf].name;
    warnings.push_back({"missing-uplink",
                        {},
                        name,
                        fmt::format("{} has {}, and most leaves {}; look for a cable that is out", name,
                                    count_of(count, "uplink"), usual)});
    warnings.back().switches = {leaf};
  }
}

// Where most of a leaf's cables come from the same rail of their hosts, one from another rail is misplaced.
void check_rails(const Topology& topology, std::vector<Warning>& warnings) {
  const Fabric& fabric = topology.fabric();
  // One adapter is "HCA-6" or "mlx5_5" depending on who described it, so names compare only within a scheme.
  struct Label {
    std::pair<int, std::string> leaf_and_scheme;
    std::string name;
  };
  const auto label_of = [&](const Uplink& uplink) {
    const Attachment& at = uplink.attachment;
    std::string name = uplink.rail  ? fmt::format("rail {}", *uplink.rail)
                       : at.adapter ? fabric.adapters[*at.adapter].name
                                    : "";
    return Label{{at.network_switch, name.substr(0, name.find_first_of("0123456789"))}, name};
  };
  std::map<std::pair<int, std::string>, std::map<std::string, int>> tallies;
  std::map<int, std::map<std::string_view, int>> adapters;  // by leaf
  for (int host = 0; host < topology.host_count(); ++host) {
    for (const Uplink& uplink : topology.uplinks(host)) {
      const Label label = label_of(uplink);
      ++tallies[label.leaf_and_scheme][label.name];
      if (const auto& at = uplink.attachment; at.adapter)
        ++adapters[at.network_switch][fabric.adapters[*at.adapter].name];
    }
  }
  for (int host = 0; host < topology.host_count(); ++host) {
    const bool has_port_down = !std::ranges::all_of(topology.hardware(host).known_nics(), &Nic::is_usable);
    std::set<std::string> own;
    for (const Uplink& uplink : topology.uplinks(host)) own.insert(label_of(uplink).name);
    for (const Uplink& uplink : topology.uplinks(host)) {
      const Label label = label_of(uplink);
      const std::map<std::string, int>& tally = tallies[label.leaf_and_scheme];
      const auto& [usual, count] = commonest(tally);
      // A host without the usual adapter is of another build, or has lost one and numbers the rest
      // differently.
      if (count < 3 * tally.at(label.name) || !own.contains(usual) || !uplink.attachment.adapter) continue;
      const std::string& device = fabric.adapters[*uplink.attachment.adapter].name;
      // A host with a port down may number its other rails differently, and still be cabled like the rest.
      if (has_port_down && device == commonest(adapters[uplink.attachment.network_switch]).first) continue;
      const Cable& cable = fabric.cables[uplink.attachment.cable];
      warnings.push_back(
          {"wrong-rail", host_names(topology, {host}), device,
           fmt::format("{}{} is cabled to {}, where {} have {}; move the cable", device,
                       uplink.rail ? " (" + label.name + ")" : "",
                       switch_port(fabric, std::min(cable.a, cable.b)), count_of(count, "host"), usual)});
      warnings.back().switches = {uplink.attachment.network_switch};
    }
  }
}

void check_cable_counts(const Topology& topology, const LeafGroup& group, std::vector<Warning>& warnings) {
  const auto cables_of = [&](int host) { return std::ssize(topology.uplinks(host)); };
  if (std::ranges::count(group.hosts, group.cables_per_host, cables_of) < 2) return;
  for (const int host : group.hosts) {
    if (cables_of(host) >= group.cables_per_host) continue;
    warnings.push_back(
        {"odd-host", host_names(topology, {host}), "",
         fmt::format("has {} to the fabric, and its neighbours {}; {}", count_of(cables_of(host), "cable"),
                     group.cables_per_host,
                     group.hostless_adapters > 0 ? "a port is down, or its adapter does not name the host"
                                                 : "look for a port that is down")});
  }
}

// A leaf that is off is in no sweep, and leaves its hosts alike. Those with half the usual cables or fewer
// are rather of another build, such as storage.
void check_missing_leaves(const Topology& topology, const std::vector<LeafGroup>& groups,
                          std::vector<Warning>& warnings) {
  std::map<int, int> tally;
  for (const LeafGroup& group : groups) tally[group.cables_per_host] += static_cast<int>(group.hosts.size());
  for (const LeafGroup& group : groups) {
    const int usual = commonest(tally).first;
    const int own = group.cables_per_host;
    if (group.hosts.size() < 2 || own != std::ssize(group.switches) || own >= usual || 2 * own <= usual)
      continue;
    warnings.push_back(
        {"missing-rail", host_names(topology, group.hosts), "",
         fmt::format("these hosts have {} each, and most hosts {}; look for a leaf that is off",
                     count_of(own, "cable"), usual)});
  }
}

}  // namespace

void check_cabling(const Topology& topology, std::vector<Warning>& warnings) {
  check_rates(topology, warnings);
  check_uplinks(topology.fabric(), warnings);
  check_rails(topology, warnings);
  const std::vector<LeafGroup> groups = find_leaf_groups(topology);
  for (const LeafGroup& group : groups) check_cable_counts(topology, group, warnings);
  check_missing_leaves(topology, groups, warnings);
}

}  // namespace weft
