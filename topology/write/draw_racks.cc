// NVLink racks, tray by tray, and Slurm's blocks.

#include <algorithm>
#include <map>
#include <set>

#include "support/text.h"
#include "topology/read/names.h"
#include "topology/write/picture.h"

namespace weft {
namespace {

// What fits on a screen.
constexpr size_t kMostRacks = 8;
constexpr size_t kMostTrays = 36;

// One or more racks, drawn as one.
struct Racks {
  std::vector<std::string> names;
  std::vector<int> hosts;  // rack by rack
  size_t first_size = 0;

  void add(const Racks& other) {
    if (names.empty()) first_size = other.first_size;
    names.insert(names.end(), other.names.begin(), other.names.end());
    hosts.insert(hosts.end(), other.hosts.begin(), other.hosts.end());
  }
};

// If there are too many, those with warnings come first, and the others fold by size.
std::vector<Racks> fold_racks(const Topology& topology, const Marks& marks) {
  std::map<std::string, Racks, decltype(&natural_less)> by_name(natural_less);
  for (int host = 0; host < topology.host_count(); ++host) {
    const std::string& name = topology.host(host).rack();
    if (name.empty()) continue;
    Racks& rack = by_name[name];
    rack.names = {name};
    rack.hosts.push_back(host);
    ++rack.first_size;
  }
  std::vector<Racks> boxes;
  std::map<size_t, Racks, std::greater<>> healthy;
  for (const auto& [name, rack] : by_name) {
    const bool marked = marks.is_short(name) || std::ranges::any_of(rack.hosts, [&](int host) {
                          return !marks.of_host(host).empty();
                        });
    if (by_name.size() > kMostRacks && !marked) {
      healthy[rack.first_size].add(rack);
    } else {
      boxes.push_back(rack);
    }
  }
  for (auto& [size, racks] : healthy) boxes.push_back(std::move(racks));
  for (size_t index = kMostRacks; index < boxes.size(); ++index) boxes[kMostRacks - 1].add(boxes[index]);
  boxes.resize(std::min(boxes.size(), kMostRacks));
  return boxes;
}

Graph::Box rack_box(const Topology& topology, const Marks& marks, const Racks& racks) {
  const Host& first = topology.host(racks.hosts.front());
  const std::optional<int> switch_trays = first.hardware->rack_switch_trays;
  const bool nvlink = !first.nvlink_fabric.empty() || first.hardware->rack_trays;
  const size_t count = racks.names.size();
  size_t gpus = 0;
  for (const int host : racks.hosts) gpus += topology.hardware(host).gpu_count();

  Graph::Box box{nvlink ? Graph::Style::nvlink : Graph::Style::pcie,
                 {count > 1 ? count_of(count, nvlink ? "NVLink domain" : "block")
                  : nvlink  ? "NVLink domain"
                            : "block",
                  first_names(racks.names), count_of(racks.hosts.size(), nvlink ? "tray" : "host"),
                  gpus > 0 ? count_of(gpus, "GPU") : "",
                  switch_trays ? count_of(count * *switch_trays, "switch tray") : ""}};
  std::vector<std::string> short_ones = racks.names;
  std::erase_if(short_ones, [&](const std::string& name) { return !marks.is_short(name); });
  if (!short_ones.empty())
    box.warnings = {count > 1 ? "short-rack: " + first_names(short_ones) : "short-rack"};
  std::vector<int> marked = racks.hosts;
  std::erase_if(marked, [&](int host) { return marks.of_host(host).empty(); });
  if (!marked.empty()) box.warnings.push_back(first_names(host_names(topology, marked)));

  // No source gives a tray's slot, so they are stacked in the hosts' order.
  const size_t slots = std::max<size_t>(racks.first_size, first.hardware->rack_trays.value_or(0));
  for (size_t slot = 0; slot < slots && slots <= kMostTrays; ++slot) {
    box.trays.push_back(slot >= racks.first_size                   ? Graph::Style::empty
                        : marks.of_host(racks.hosts[slot]).empty() ? Graph::Style::gpu
                                                                   : Graph::Style::fault);
  }
  return box;
}

}  // namespace

std::vector<int> draw_racks(Graph& graph, const Topology& topology, const Marks& marks,
                            const std::vector<int>& node_of_host) {
  std::vector<int> row;
  for (const Racks& racks : fold_racks(topology, marks)) {
    const Graph::Box box = rack_box(topology, marks, racks);
    row.push_back(graph.node(box));
    std::set<int> above;
    for (const int host : racks.hosts) above.insert(node_of_host[host]);
    for (const int node : above) graph.edge(box.style, node, row.back());
  }
  graph.left_to_right(row);
  return row;
}

}  // namespace weft
