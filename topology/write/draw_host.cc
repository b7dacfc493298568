// A host in rows: NUMA nodes, PCIe switches, devices, NVSwitches.

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "support/text.h"
#include "topology/host_list.h"
#include "topology/model/assumptions.h"
#include "topology/model/notation.h"
#include "topology/read/names.h"
#include "topology/write/describe.h"
#include "topology/write/picture.h"

namespace weft {
namespace {

using Style = Graph::Style;

class HostPicture {
 public:
  HostPicture(Graph& graph, const HostType& type, const std::vector<Warning>& warnings)
      : graph_(graph),
        type_(type),
        hardware_(*type.hardware),
        kinds_of_(hardware_.gpu_count() + hardware_.nic_count()) {
    for (const Warning& warning : warnings) {
      for (const int device : warning.devices) kinds_of_[device].insert(warning.kind);
      if (warning.bridge) slow_switches_.insert(top_switch({.bridge = warning.bridge}));
    }
  }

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

  static std::string first_numbers(const std::vector<int>& numbers) {
    constexpr size_t kWidth = 24;
    const std::string list = format_cpu_list(numbers);
    return list.size() <= kWidth ? list : list.substr(0, list.rfind(',', kWidth)) + "…";
  }

  int draw_numa_node(std::optional<int> id) {
    const auto node =
        std::ranges::find_if(hardware_.numa_nodes, [&](const NumaNode& each) { return each.id == id; });
    const bool has_cpus = node != hardware_.numa_nodes.end() && !node->cpus.empty();
    return graph_.node({Style::cpu,
                        {id ? fmt::format("NUMA node {}", *id) : "NUMA node unknown",
                         has_cpus ? "CPUs " + first_numbers(node->cpus) : ""}});
  }

  std::vector<std::string> kinds_of(int device) const {
    return {kinds_of_[device].begin(), kinds_of_[device].end()};
  }
  std::optional<int> rail_of(int device) const { return type_.rail_of_nic(device - hardware_.gpu_count()); }

  // Devices with the same text are folded.
  std::string likeness(int device) const {
    const std::optional<PcieLink>& link = hardware_.pci_of(device).link;
    return join({build_of(device), link ? to_string(*link) : "", join(kinds_of(device), " ")}, " ");
  }

  std::string build_of(int device) const {
    if (device >= hardware_.gpu_count()) {
      return fmt::format("NIC {} {}", !rail_of(device),
                         describe_nic(hardware_.known_nics()[device - hardware_.gpu_count()]));
    }
    return fmt::format("GPU {} {} {}", hardware_.switch_nvlinks(device),
                       type_.nvlink_island[device] * std::min(1, hardware_.switch_nvlinks(device)),
                       describe_gpu(hardware_.known_gpus()[device]));
  }

  void draw_switches(int parent, const std::map<std::optional<int>, std::vector<int>>& switches) {
    // Switches that hold like devices are folded too.
    std::map<std::tuple<bool, bool, std::vector<std::string>>, std::pair<int, std::vector<int>>> alike;
    for (const auto& [bridge, devices] : switches) {
      std::vector<std::string> contents;
      for (const int device : devices) contents.push_back(likeness(device));
      std::ranges::sort(contents);
      auto& [count, all] = alike[{bridge.has_value(), slow_switches_.contains(bridge), contents}];
      ++count;
      all.insert(all.end(), devices.begin(), devices.end());
    }
    for (const auto& [key, fold] : alike) {
      const auto& [count, devices] = fold;
      const auto& [is_switch, is_slow, contents] = key;
      int above = parent;
      if (is_switch) {
        const auto gpus =
            std::ranges::count_if(devices, [&](int device) { return device < hardware_.gpu_count(); });
        const std::string each = fmt::format("each: {}, {}", count_of(gpus / count, "GPU"),
                                             count_of((devices.size() - gpus) / count, "NIC"));
        Graph::Box box{Style::pcie,
                       {count > 1 ? count_of(count, "PCIe switch") : "PCIe switch", count > 1 ? each : ""}};
        if (is_slow) box.warnings = {"pcie-downgraded"};
        above = graph_.node(box);
        graph_.edge(is_slow ? Style::fault : Style::pcie, parent, above);
      }
      std::map<std::string, std::vector<int>> folds;
      for (const int device : devices) folds[likeness(device)].push_back(device);
      for (const auto& [text, like] : folds) draw_devices(above, like);
    }
  }

  Style style_of(int device, const char* fault, Style otherwise) const {
    return kinds_of_[device].contains(fault) ? Style::fault : otherwise;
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
    std::vector<int> rails;
    for (const int device : devices) {
      if (const std::optional<int> rail = rail_of(device)) rails.push_back(*rail);
    }
    std::ranges::sort(rails);
    if (!rails.empty()) lines.push_back((rails.size() > 1 ? "rails " : "rail ") + first_numbers(rails));
    const int node = graph_.node({is_gpu ? Style::gpu : Style::network, lines, kinds_of(first)});
    device_row_.push_back(node);

    const double c2c = is_gpu ? hardware_.known_gpus()[first].c2c_gbyte_per_s.value_or(0) : 0;
    const std::optional<PcieLink>& link = hardware_.pci_of(first).link;
    const bool idle = is_gpu && is_idle_link(hardware_.pci_of(first));
    graph_.edge(style_of(first, "pcie-downgraded", c2c > 0 ? Style::nvlink : Style::pcie), parent, node,
                c2c > 0 ? fmt::format("C2C {:.0f} GB/s", c2c)
                : link  ? to_string(*link) + (idle ? ", idle" : "")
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
        entry->second = graph_.node({Style::nvlink,
                                     {hardware_.rack_trays ? "the rack's NVLink switches"
                                      : chips > 0          ? count_of(chips, "NVSwitch")
                                                           : "NVSwitches"}});
      }
      graph_.edge(style_of(gpu, "nvlink-down", Style::nvlink), node_of_[gpu], entry->second,
                  describe_nvlinks(hardware_.known_gpus()[gpu], links));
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
    std::vector<std::string> lines{"NVLinks between GPUs"};
    std::set<int> above;
    for (const auto& [gpu, by_count] : peers) {
      std::vector<std::string> parts;
      for (const auto& [count, names] : by_count)
        parts.push_back(fmt::format("{} to {}", count, fold_host_list(names)));
      lines.push_back(device_name(hardware_, gpu) + ": " + join(parts, ", "));
      above.insert(node_of_[gpu]);
    }
    const int node = graph_.node({Style::nvlink, lines});
    for (const int gpus : above) graph_.edge(Style::nvlink, gpus, node);
  }

  Graph& graph_;
  const HostType& type_;
  const Hardware& hardware_;
  std::vector<std::set<std::string>> kinds_of_;  // of warning, by device
  std::set<std::optional<int>> slow_switches_;
  std::map<int, int> node_of_;  // by device
  std::vector<int> device_row_;
};

}  // namespace

std::vector<int> draw_host(Graph& graph, const HostType& type, const std::vector<Warning>& warnings) {
  return HostPicture(graph, type, warnings).draw();
}

}  // namespace weft
