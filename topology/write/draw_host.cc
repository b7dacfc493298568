// A host in rows: NUMA nodes, PCIe switches, devices, NVSwitches.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "support/text.h"
#include "topology/host_list.h"
#include "topology/model/notation.h"
#include "topology/read/names.h"
#include "topology/write/describe.h"
#include "topology/write/graph.h"

namespace weft {
namespace {

using Style = Graph::Style;

class HostPicture {
 public:
  HostPicture(Graph& graph, const HostType& type) : graph_(graph), type_(type), hardware_(*type.hardware) {}

  std::vector<int> draw() && {
    // Each branch is a NUMA node and, if there is one, the topmost PCIe switch below it.
    std::map<std::optional<int>, std::map<std::optional<int>, std::vector<int>>> branches;
    for (const NumaNode& node : hardware_.numa_nodes) {
      if (hardware_.gpu_count() == 0 && branches.size() < 8) branches[node.id];
    }
    for (int device = 0; device < hardware_.gpu_count() + hardware_.nic_count(); ++device) {
      branches[hardware_.pci_of(device).numa_node][top_switch(hardware_.pci_of(device))].push_back(device);
    }
    std::vector<int> top;
    for (const auto& [id, switches] : branches) {
      top.push_back(draw_numa_node(id));
      draw_switches(top.back(), switches);
    }
    graph_.left_to_right(top);
    graph_.same_row(device_row_);
    draw_nvswitches();
    draw_direct_nvlinks();
    return top;
  }

 private:
  std::optional<int> top_switch(const Pci& pci) const {
    std::optional<int> found;
    for (auto bridge = pci.bridge; bridge; bridge = hardware_.bridges[*bridge].pci.bridge) {
      if (hardware_.bridges[*bridge].is_switch) found = bridge;
    }
    return found;
  }

  int draw_numa_node(std::optional<int> id) {
    const auto node =
        std::ranges::find_if(hardware_.numa_nodes, [&](const NumaNode& each) { return each.id == id; });
    const bool has_cpus = node != hardware_.numa_nodes.end() && !node->cpus.empty();
    return graph_.node(Style::cpu, {id ? fmt::format("NUMA node {}", *id) : "NUMA node unknown",
                                    has_cpus ? "CPUs " + format_cpu_list(node->cpus) : ""});
  }

  // Devices with the same text are folded.
  std::string likeness(int device) const {
    if (device >= hardware_.gpu_count())
      return "NIC " + describe_nic(hardware_.known_nics()[device - hardware_.gpu_count()]);
    return fmt::format("GPU {} {} {}", hardware_.switch_nvlinks(device),
                       type_.nvlink_island[device] * std::min(1, hardware_.switch_nvlinks(device)),
                       describe_gpu(hardware_.known_gpus()[device]));
  }

  void draw_switches(int parent, const std::map<std::optional<int>, std::vector<int>>& switches) {
    // Switches that hold like devices are folded too.
    std::map<std::pair<bool, std::vector<std::string>>, std::pair<int, std::vector<int>>> alike;
    for (const auto& [bridge, devices] : switches) {
      std::vector<std::string> contents;
      for (const int device : devices) contents.push_back(likeness(device));
      std::ranges::sort(contents);
      auto& [count, all] = alike[{bridge.has_value(), contents}];
      ++count;
      all.insert(all.end(), devices.begin(), devices.end());
    }
    for (const auto& [key, fold] : alike) {
      const auto& [count, devices] = fold;
      int above = parent;
      if (key.first) {
        const auto gpus =
            std::ranges::count_if(devices, [&](int device) { return device < hardware_.gpu_count(); });
        const std::string each = fmt::format("each: {}, {}", count_of(gpus / count, "GPU"),
                                             count_of((devices.size() - gpus) / count, "NIC"));
        above = graph_.node(
            Style::pcie, {count > 1 ? count_of(count, "PCIe switch") : "PCIe switch", count > 1 ? each : ""});
        graph_.edge(Style::pcie, parent, above);
      }
      std::map<std::string, std::vector<int>> folds;
      for (const int device : devices) folds[likeness(device)].push_back(device);
      for (const auto& [text, like] : folds) draw_devices(above, like);
    }
  }

  void draw_devices(int parent, const std::vector<int>& devices) {
    std::vector<std::string> names;
    names.reserve(devices.size());
    for (const int device : devices) names.push_back(device_name(hardware_, device));
    const int first = devices.front();
    const bool is_gpu = first < hardware_.gpu_count();
    const Nic* nic = is_gpu ? nullptr : &hardware_.known_nics()[first - hardware_.gpu_count()];
    std::vector<std::string> lines{brief_host_list(names, 22)};
    const std::string facts = is_gpu ? describe_gpu(hardware_.known_gpus()[first]) : describe_nic(*nic);
    for (const std::string_view fact : split(facts, ",")) lines.emplace_back(trim(fact));
    const bool down = !is_gpu && !nic->is_usable() && nic->ports.front().state != PortState::unused;
    const int node = graph_.node(is_gpu ? Style::gpu : down ? Style::fault : Style::network, lines);
    device_row_.push_back(node);

    const double c2c = is_gpu ? hardware_.known_gpus()[first].c2c_gbyte_per_s.value_or(0) : 0;
    const std::optional<PcieLink>& link = hardware_.pci_of(first).link;
    graph_.edge(c2c > 0 ? Style::nvlink : Style::pcie, parent, node,
                c2c > 0 ? fmt::format("C2C {:.0f} GB/s", c2c)
                : link  ? to_string(*link)
                        : "");
    for (const int device : devices) node_of_[device] = node;
  }

  void draw_nvswitches() {
    std::map<int, int> switch_of_island;
    std::map<int, bool> linked;  // by node
    for (int gpu = 0; gpu < hardware_.gpu_count(); ++gpu) {
      const int links = hardware_.switch_nvlinks(gpu);
      if (links == 0 || std::exchange(linked[node_of_[gpu]], true)) continue;
      const auto [entry, is_new] = switch_of_island.try_emplace(type_.nvlink_island[gpu]);
      if (is_new) {
        const bool whole = std::ranges::count(type_.nvlink_island, entry->first) == hardware_.gpu_count();
        const int chips = whole ? hardware_.nvswitches.value_or(0) : 0;
        entry->second = graph_.node(Style::nvlink, {hardware_.rack_trays ? "the rack's NVLink switches"
                                                    : chips > 0          ? count_of(chips, "NVSwitch")
                                                                         : "NVSwitches"});
      }
      graph_.edge(Style::nvlink, node_of_[gpu], entry->second,
                  describe_nvlinks(hardware_.known_gpus()[gpu], links) + " each");
    }
  }

  // A mesh drawn link by link is a tangle, so it is listed: "GPU0: NV2 to GPU[3-4], NV1 to GPU[1-2]".
  void draw_direct_nvlinks() {
    std::map<int, std::map<int, std::vector<std::string>, std::greater<>>> peers;  // by GPU and link count
    for (const NvLink& link : hardware_.known_nvlinks()) {
      if (link.end != NvLink::End::gpu) continue;
      peers[link.gpu][link.count].push_back(device_name(hardware_, link.peer));
      peers[link.peer][link.count].push_back(device_name(hardware_, link.gpu));
    }
    if (peers.empty()) return;
    std::vector<std::string> lines{"Direct NVLinks"};
    std::set<int> above;
    for (const auto& [gpu, by_count] : peers) {
      std::vector<std::string> parts;
      for (const auto& [count, names] : by_count)
        parts.push_back(fmt::format("{} to {}", count, fold_host_list(names)));
      lines.push_back(device_name(hardware_, gpu) + ": " + join(parts, ", "));
      above.insert(node_of_[gpu]);
    }
    const int node = graph_.node(Style::nvlink, lines);
    for (const int gpus : above) graph_.edge(Style::nvlink, gpus, node);
  }

  Graph& graph_;
  const HostType& type_;
  const Hardware& hardware_;
  std::map<int, int> node_of_;  // by device
  std::vector<int> device_row_;
};

}  // namespace

std::vector<int> draw_host(Graph& graph, const HostType& type) { return HostPicture(graph, type).draw(); }

}  // namespace weft
