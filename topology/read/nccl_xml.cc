// NCCL_TOPO_FILE hints and NCCL_TOPO_DUMP_FILE dumps.

#include <algorithm>
#include <map>
#include <set>

#include "support/text.h"
#include "topology/host_list.h"
#include "topology/model/notation.h"
#include "topology/model/validate.h"
#include "topology/read/readers.h"
#include "topology/read/xml.h"

namespace weft {
namespace {

using pugi::xml_node;

constexpr int kSwitchClass = 0x068000;
constexpr int kCpuClass = 0x068001;
// What NCCL writes for a TCP interface whose speed it cannot read.
constexpr double kStandInGbit = 10;
constexpr uint64_t kMostMbit = 10'000'000;

bool has_stand_in_rate(const Nic& nic) { return nic.rdma == false && nic.gbit_per_s() == kStandInGbit; }

class HostReader {
 public:
  HostReader(const XmlDocument& xml, std::vector<std::string>& notes) : xml_(xml), notes_(notes) {}

  Hardware read(const std::vector<xml_node>& cpus) && {
    for (const xml_node cpu : cpus) read_cpu(cpu);
    std::ranges::sort(hardware_.numa_nodes, {}, &NumaNode::id);
    if (unclassified_ > 0) {
      notes_.push_back(
          fmt::format("{} PCI devices have no class, so GPUs and NICs cannot be told apart", unclassified_));
      return std::move(hardware_);
    }
    leave_out_virtual_interfaces();
    // A hint lists only what NCCL would get wrong, and a dump only what the job used.
    if (!nics_.empty()) hardware_.nics = std::move(nics_);
    if (!gpus_.empty()) read_gpus();
    return std::move(hardware_);
  }

 private:
  struct FoundGpu {
    Pci pci;
    xml_node element;  // <pci>
  };

  void read_cpu(xml_node cpu) {
    const std::optional<int> id = xml_.small_number(cpu, "numaid");
    if (id && !numa_ids_.insert(*id).second) xml_.refuse(cpu, "NUMA node {} is listed twice", *id);
    if (id) hardware_.numa_nodes.push_back({*id, xml_.mask(cpu, "affinity")});
    for (const xml_node pci : cpu.children("pci")) read_pci(pci, {.numa_node = id});
    // An interface with no PCI address is repeated under every CPU.
    for (const xml_node nic : cpu.children("nic")) {
      for (const xml_node net : nic.children("net")) {
        if (!loose_nets_.insert(net.attribute("name").value()).second) continue;
        add_port(add_nic(net, {}), net, Network::unknown);
        if (has_stand_in_rate(nics_.back())) {
          virtual_.push_back(std::move(nics_.back()));
          nics_.pop_back();
        }
      }
    }
  }

  // Bridges and tunnels have neither a PCI address nor a speed. Nor has a container's own interface.
  void leave_out_virtual_interfaces() {
    std::vector<std::string> names;
    for (Nic& nic : virtual_) {
      if (nics_.empty()) {
        nics_.push_back(std::move(nic));
      } else {
        names.push_back(nic.name);
      }
    }
    if (!names.empty()) notes_.push_back("virtual interfaces are left out: " + brief_host_list(names));
    if (!std::ranges::all_of(nics_, has_stand_in_rate)) return;
    for (Nic& nic : nics_) {
      for (Port& port : nic.ports) port.gbit_per_s.reset();
    }
  }

  void read_pci(xml_node element, Pci pci) {
    pci.bus_id = normal_bus_id(element.attribute("busid").value());
    if (pci.bus_id.empty()) xml_.refuse(element, "<pci> has no busid");
    const auto vendor = xml_.small_number(element, "vendor");
    const auto device = xml_.small_number(element, "device");
    if (vendor && device) pci.id = fmt::format("{:04x}:{:04x}", *vendor, *device);
    const std::optional<double> speed = leading_rate(element.attribute("link_speed").value());
    const int width = xml_.small_number(element, "link_width").value_or(0);
    if (speed && *speed >= 1 && width > 0 && width <= 32) pci.link = PcieLink::of(*speed, width);

    const std::optional<int> pci_class = xml_.small_number(element, "class");
    const int kind = pci_class.value_or(0) >> 8;
    const bool is_bridge = kind == 0x0604 || element.child("pci");
    if (!is_bridge && !bus_ids_.insert(pci.bus_id).second)
      xml_.refuse(element, "bus id {} is listed twice", pci.bus_id);
    if (is_bridge) {
      const Pci below{.numa_node = pci.numa_node, .bridge = static_cast<int>(hardware_.bridges.size())};
      hardware_.bridges.push_back({pci});
      for (const xml_node child : element.children("pci")) read_pci(child, below);
    } else if (element.child("gpu") || kind >> 8 == 0x03) {
      count_device(element);
      gpus_[pci.bus_id] = {pci, element};
    } else if (element.child("nic") || kind >> 8 == 0x02) {
      // In a sandbox NCCL finds no address for the NICs, and files them all under a host bridge.
      read_nics(element, kind >> 8 == 0x06 ? Pci{.numa_node = pci.numa_node, .bridge = pci.bridge} : pci,
                kind);
    } else if (!pci_class) {
      ++unclassified_;
    }
  }

  // The <net>s with one GUID are the ports of one adapter.
  void read_nics(xml_node element, Pci pci, int kind) {
    const Network network = kind == 0x0207   ? Network::infiniband
                            : kind == 0x0200 ? Network::ethernet
                                             : Network::unknown;
    const auto add_adapter = [&] {
      Nic& nic = add_nic(element, pci);
      if (network == Network::infiniband) nic.rdma = true;
      pci.bus_id.clear();  // it is the first one's
    };
    std::map<std::string_view, size_t> by_guid;
    for (const xml_node net : element.child("nic").children("net")) {
      const auto [entry, is_new] = by_guid.try_emplace(net.attribute("guid").value(), nics_.size());
      if (is_new) add_adapter();
      add_port(nics_[entry->second], net, network);
    }
    if (by_guid.empty()) add_adapter();
  }

  void count_device(xml_node element) const {
    if (gpus_.size() + nics_.size() + virtual_.size() >= kMaxDevicesPerHost)
      xml_.refuse(element, "more than {} GPUs and NICs in a host", kMaxDevicesPerHost);
  }

  Nic& add_nic(xml_node element, const Pci& pci) {
    count_device(element);
    return nics_.emplace_back(Nic{.pci = pci});
  }

  void add_port(Nic& nic, xml_node net, Network network) const {
    Port port{.device = net.attribute("name").value(), .network = network};
    port.number = std::max(1, xml_.small_number(net, "port").value_or(1));
    // Some network plugins write it in another unit.
    if (const uint64_t mbit = xml_.number(net, "speed").value_or(0); mbit > kMostMbit) {
      const std::string note = fmt::format("speed=\"{}\" cannot be in Mb/s, so that rate is unknown", mbit);
      if (notes_.empty() || notes_.back() != note) notes_.push_back(note);
    } else if (mbit > 0) {
      port.gbit_per_s = static_cast<double>(mbit) / 1000;
    }
    if (const auto gdr = xml_.small_number(net, "gdr")) nic.gpu_direct = *gdr != 0;
    // NCCL's socket transport has port 0.
    nic.rdma = nic.rdma == true || nic.gpu_direct == true || xml_.small_number(net, "port") != 0;
    if (nic.ports.empty()) nic.name = port.device;
    nic.ports.push_back(std::move(port));
  }

  void read_gpus() {
    std::vector<Gpu> gpus;
    bool is_dump = true;
    for (const auto& [bus_id, found] : gpus_) {
      const xml_node element = found.element.child("gpu");
      const int place = static_cast<int>(gpus.size());
      Gpu gpu{.index = xml_.small_number(element, "dev").value_or(place),
              .pci = found.pci,
              .compute_capability = xml_.small_number(element, "sm")};
      if (const xml_node c2c = element.child("c2c")) {
        gpu.c2c_gbyte_per_s =
            xml_.small_number(c2c, "bw").value_or(0) / 1000.0 * xml_.small_number(c2c, "count").value_or(1);
      }
      gpus.push_back(std::move(gpu));
      for (const xml_node link : element.children("nvlink")) read_nvlink(place, link);
      is_dump &= element && !found.pci.id.empty() && !element.child("xgmi");
    }
    hardware_.gpus = std::move(gpus);
    if (!switches_.empty()) hardware_.nvswitches = static_cast<int>(switches_.size());
    if (stray_links_)
      notes_.emplace_back(
          "NVLinks that lead back to their own GPU, or to one that the file does not list, are left out");
    // Without <nvlink>, only a dump says that the GPUs have no links. AMD's <xgmi> are not read.
    if (links_.empty() && !stray_links_ && !is_dump) return;
    std::vector<NvLink>& links = hardware_.nvlinks.emplace();
    for (const auto& [ends, count] : links_) links.push_back({ends.gpu, ends.end, ends.peer, count});
  }

  void read_nvlink(int gpu, xml_node link) {
    const std::string target = normal_bus_id(link.attribute("target").value());
    const int count = xml_.small_number(link, "count").value_or(0);
    if (count < 1 || count > kMaxLinksPerBundle)
      xml_.refuse(link, "<nvlink> needs a count from 1 to {}", kMaxLinksPerBundle);
    const std::optional<int> far_class = xml_.small_number(link, "tclass");
    const auto far = gpus_.find(target);
    const int peer = static_cast<int>(std::distance(gpus_.begin(), far));
    if (far_class == kSwitchClass || far_class == kCpuClass) {
      // Like NCCL, take a host's switches as one fabric.
      int& sum = links_[{gpu, far_class == kSwitchClass ? NvLink::End::nvswitch : NvLink::End::cpu}];
      sum += count;
      if (sum > kMaxLinksPerBundle) xml_.refuse(link, "a GPU has more than {} NVLinks", kMaxLinksPerBundle);
      if (far_class == kSwitchClass && !target.starts_with("ffff")) switches_.insert(target);
    } else if (far == gpus_.end() || peer == gpu) {
      stray_links_ = true;
    } else if (const int stated =
                   links_.try_emplace({std::min(gpu, peer), NvLink::End::gpu, std::max(gpu, peer)}, count)
                       .first->second;
               stated != count) {
      xml_.refuse(link, "{} NVLinks lead to {}, whose own entry has {}", count, target, stated);
    }
  }

  const XmlDocument& xml_;
  std::vector<std::string>& notes_;
  Hardware hardware_;
  std::map<std::string, FoundGpu> gpus_;  // by bus id
  std::vector<Nic> nics_;
  std::vector<Nic> virtual_;
  std::map<NvLink, int> links_;
  std::set<int> numa_ids_;
  std::set<std::string> bus_ids_;
  std::set<std::string> loose_nets_;
  std::set<std::string> switches_;
  int unclassified_ = 0;
  bool stray_links_ = false;
};

}  // namespace

Inventory read_nccl_xml(std::string_view text) {
  const XmlDocument xml(text, "system");
  std::map<std::string, std::vector<xml_node>> cpus_by_host;
  for (const xml_node cpu : xml.root().children("cpu"))
    cpus_by_host[cpu.attribute("host_hash").value()].push_back(cpu);
  if (cpus_by_host.empty()) xml.refuse(xml.root(), "<system> has no <cpu>");
  if (const xml_node stray = xml.root().child("pci")) xml.refuse(stray, "<pci> is outside any <cpu>");

  Inventory inventory;
  for (const auto& [hash, cpus] : cpus_by_host) {
    Host host{.hardware = std::make_shared<const Hardware>(HostReader(xml, inventory.notes).read(cpus))};
    // NCCL puts several hosts in one file only if NVLink joins them.
    if (cpus_by_host.size() > 1) {
      host.name = "host-" + hash;
      host.nvlink_fabric = "clique-" + cpus_by_host.begin()->first;
    }
    inventory.hosts.push_back(std::move(host));
  }
  return inventory;
}

}  // namespace weft
