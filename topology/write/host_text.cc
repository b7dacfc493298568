#include "topology/write/host_text.h"

#include <algorithm>
#include <set>

#include "support/text.h"
#include "topology/model/assumptions.h"
#include "topology/model/notation.h"
#include "topology/read/names.h"
#include "topology/write/describe.h"

namespace weft {
namespace {

// Beyond these the matrix shows only the rails, and then only the NICs that GPUs use.
constexpr size_t kMostNicColumns = 12;

class HostText {
 public:
  explicit HostText(const HostType& type) : type_(type), hardware_(*type.hardware) {}

  std::vector<std::string> write() && {
    add_processors();
    std::set<std::optional<int>> nodes;
    for (const NumaNode& node : hardware_.numa_nodes) {
      if (!node.cpus.empty() || node.bytes || hardware_.packages.empty()) nodes.insert(node.id);
    }
    for (int device = 0; device < devices(); ++device) nodes.insert(top_node(hardware_.pci_of(device)));
    for (const std::optional<int>& node : nodes) {
      lines_.push_back(node_line(node));
      add_children(std::nullopt, node, "");
    }
    if (!hardware_.gpus) lines_.emplace_back("GPUs: unknown");
    if (!hardware_.nics) lines_.emplace_back("NICs: unknown");
    if (hardware_.gpu_count() > 0) {
      add_nvlink();
      add_matrix();
    }
    return std::move(lines_);
  }

 private:
  int devices() const { return hardware_.gpu_count() + hardware_.nic_count(); }
  std::optional<int> top_node(const Pci& pci) const {
    return pci.bridge ? top_node(hardware_.bridges[*pci.bridge].pci) : pci.numa_node;
  }

  void add_processors() {
    if (hardware_.packages.empty()) return;
    lines_.push_back(join({describe_processors(hardware_), count_of(hardware_.cpu_count(), "CPU"),
                           hardware_.cpu_quota ? fmt::format("cgroup quota {:g}", *hardware_.cpu_quota) : ""},
                          ", "));
    std::vector<std::string> caches;
    caches.reserve(hardware_.caches.size());
    for (const Cache& cache : hardware_.caches)
      caches.push_back(fmt::format("L{} {} x {}", cache.level, cache.count, format_bytes(cache.bytes)));
    if (!caches.empty()) lines_.push_back("Caches: " + join(caches, ", "));
  }

  std::string node_line(std::optional<int> id) const {
    if (!id) return "NUMA node unknown";
    const auto node = std::ranges::find(hardware_.numa_nodes, *id, &NumaNode::id);
    const bool listed = node != hardware_.numa_nodes.end();
    return join({fmt::format("NUMA node {}", *id),
                 listed && !node->cpus.empty() ? "CPUs " + format_cpu_list(node->cpus) : "",
                 listed && node->bytes ? format_bytes(*node->bytes) : ""},
                ", ");
  }

  static std::string place(const Pci& pci) {
    const std::string text = join({pci.bus_id, pci.link ? to_string(*pci.link) : ""}, ", ");
    return text.empty() ? "" : "(" + text + ")";
  }

  std::string device_line(int device) const {
    std::vector<std::string> facts;
    if (device < hardware_.gpu_count()) {
      const Gpu& gpu = hardware_.known_gpus()[device];
      const std::optional<int>& nic = type_.nic_of_gpu[device];
      facts = {
          describe_gpu(gpu), is_idle_link(gpu.pci) ? "idle" : "",
          gpu.c2c_gbyte_per_s > 0.0 ? fmt::format("C2C {:.0f} GB/s", gpu.c2c_gbyte_per_s.value_or(0)) : "",
          nic ? "uses " + device_name(hardware_, hardware_.nic_device(*nic)) : ""};
    } else {
      const Nic& nic = hardware_.known_nics()[device - hardware_.gpu_count()];
      const std::optional<int> rail = type_.rail_of_nic(device - hardware_.gpu_count());
      facts = {describe_nic(nic), nic.ports.size() > 1 ? count_of(nic.ports.size(), "port") : ""};
      if (!nic.ports.empty()) {
        const Port& port = nic.ports.front();
        if (port.interface != nic.name) facts.push_back(port.interface);
        if (!port.bond_members.empty()) facts.push_back("bond of " + join(port.bond_members, " and "));
        if (port.mtu) facts.push_back(fmt::format("MTU {}", *port.mtu));
        if (port.roce_v2_gid_index) facts.push_back(fmt::format("GID {}", *port.roce_v2_gid_index));
      }
      if (nic.gpu_direct == true) facts.emplace_back("GPUDirect");
      if (rail) facts.push_back(fmt::format("rail {}", *rail));
    }
    return join({device_name(hardware_, device), join(facts, ", "), place(hardware_.pci_of(device))}, "  ");
  }

  bool leads_to_a_device(int bridge) const {
    for (int device = 0; device < devices(); ++device) {
      for (auto above = hardware_.pci_of(device).bridge; above;
           above = hardware_.bridges[*above].pci.bridge) {
        if (above == bridge) return true;
      }
    }
    return false;
  }

  void add_children(std::optional<int> parent, std::optional<int> node, const std::string& indent) {
    const auto is_child = [&](const Pci& pci) {
      return pci.bridge == parent && (parent || pci.numa_node == node);
    };
    std::vector<std::pair<std::string, std::optional<int>>> children;  // with the bridge that each is, if any
    for (int device = 0; device < devices(); ++device) {
      if (is_child(hardware_.pci_of(device))) children.emplace_back(device_line(device), std::nullopt);
    }
    for (int index = 0; index < std::ssize(hardware_.bridges); ++index) {
      const Bridge& bridge = hardware_.bridges[index];
      if (is_child(bridge.pci) && leads_to_a_device(index))
        children.emplace_back(
            join({bridge.is_switch ? "PCIe switch" : "Host bridge", place(bridge.pci)}, "  "), index);
    }
    for (const auto& child : children) {
      const bool last = &child == &children.back();
      lines_.push_back(indent + (last ? "└─ " : "├─ ") + child.first);
      if (child.second) add_children(child.second, node, indent + (last ? "   " : "│  "));
    }
  }

  void add_nvlink() {
    const int switched = hardware_.switch_nvlinks(0);
    std::string text = !hardware_.nvlinks ? "unknown" : hardware_.nvlinks->empty() ? "none" : "direct links";
    if (switched > 0) {
      const int chips = hardware_.nvswitches.value_or(0);
      text = fmt::format("through {}; {} has {}", chips > 0 ? count_of(chips, "NVSwitch") : "NVSwitches",
                         device_name(hardware_, 0), describe_nvlinks(hardware_.known_gpus()[0], switched));
    }
    lines_.push_back("NVLink: " + text);
  }

  std::string cell(int gpu, int device) const {
    if (gpu == device) return "X";
    const std::string distance = abbreviation(hardware_.distance(gpu, device));
    if (device >= hardware_.gpu_count())
      return distance + (type_.nic_of_gpu[gpu] == device - hardware_.gpu_count() ? "*" : "");
    const bool joined = type_.nvlink_island[gpu] == type_.nvlink_island[device];
    const int links =
        hardware_.direct_nvlinks(gpu, device) +
        (joined ? std::min(hardware_.switch_nvlinks(gpu), hardware_.switch_nvlinks(device)) : 0);
    return links > 0 ? fmt::format("NV{}", links) : distance;
  }

  void add_matrix() {
    std::vector<int> columns;
    for (int device = 0; device < devices(); ++device) {
      const int nic = device - hardware_.gpu_count();
      const bool shown = nic < 0 || hardware_.known_nics().size() <= kMostNicColumns ||
                         std::ranges::count(type_.nic_of_gpu, nic) > 0 ||
                         (type_.rails.size() <= kMostNicColumns && type_.rail_of_nic(nic));
      if (shown) columns.push_back(device);
    }
    lines_.emplace_back();
    for (int row = -1; row < hardware_.gpu_count(); ++row) {
      std::string line = fmt::format("{:5}", row < 0 ? "" : device_name(hardware_, row));
      for (const int column : columns) {
        const std::string heading = device_name(hardware_, column);
        line += fmt::format(" {:{}}", row < 0 ? heading : cell(row, column),
                            std::max<size_t>(heading.size(), column < hardware_.gpu_count() ? 4 : 5));
      }
      lines_.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
    }
    lines_.emplace_back(
        "NVn: n NVLinks. PIX, PXB: one or more PCIe switches. PHB: a host bridge. NODE: one NUMA node.");
    lines_.push_back("SYS: across NUMA nodes. *: the GPU's NIC." +
                     (std::ssize(columns) < devices()
                          ? fmt::format(" Not shown: {}.", count_of(devices() - columns.size(), "other NIC"))
                          : ""));
  }

  const HostType& type_;
  const Hardware& hardware_;
  std::vector<std::string> lines_;
};

}  // namespace

std::vector<std::string> host_type_lines(const HostType& type) { return HostText(type).write(); }

}  // namespace weft
