#include "topology/discover/discover.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <tuple>

#include "support/text.h"
#include "topology/catalogue/catalogue.h"
#include "topology/discover/hwloc.h"
#include "topology/discover/network.h"
#include "topology/discover/nvml.h"
#include "topology/discover/processors.h"

namespace weft {
namespace {

// Takes a device's place in the tree from hwloc's account of the same function.
void locate(Pci& pci, const Hardware& tree, const sysfs::Path& root) {
  for (int device = 0; device < tree.gpu_count() + tree.nic_count(); ++device) {
    if (tree.pci_of(device).bus_id != pci.bus_id) continue;
    pci.bridge = tree.pci_of(device).bridge;
    pci.numa_node = tree.pci_of(device).numa_node;
  }
  sysfs::read_pci(root, pci);
  if (!pci.numa_node && tree.numa_nodes.size() == 1) pci.numa_node = tree.numa_nodes.front().id;
}

// An idle GPU slows its link down, which would make like hosts differ from one moment to the next.
void ignore_power_saving(Pci& pci) {
  if (pci.link && pci.link->width && pci.best_link && pci.best_link->gt_per_s)
    pci.link = PcieLink::of(*pci.best_link->gt_per_s, *pci.link->width);
}

// A host's NVSwitches are one fabric, also on a DGX-2, whose two boards share no chip.
std::vector<NvLink> bundle_links(const std::vector<DriverGpu>& gpus) {
  std::map<std::tuple<int, NvLink::End, int>, int> counts;
  for (int gpu = 0; gpu < std::ssize(gpus); ++gpu) {
    for (const DriverGpu::Link& link : gpus[gpu].links) {
      const auto far = std::ranges::find_if(
          gpus, [&](const DriverGpu& each) { return each.gpu.pci.bus_id == link.bus_id; });
      const int peer = static_cast<int>(far - gpus.begin());
      if (link.end != NvLink::End::gpu) ++counts[{gpu, link.end, 0}];
      if (link.end == NvLink::End::gpu && far != gpus.end() && peer > gpu) ++counts[{gpu, link.end, peer}];
    }
  }
  std::vector<NvLink> links;
  links.reserve(counts.size());
  for (const auto& [ends, count] : counts)
    links.push_back({std::get<0>(ends), std::get<1>(ends), std::get<2>(ends), count});
  return links;
}

void join_fabric(const std::vector<DriverGpu>& gpus, const sysfs::Path& root, Host& host) {
  for (const DriverGpu& each : gpus) {
    if (host.nvlink_fabric.empty()) host.nvlink_fabric = each.fabric;
    const bool elsewhere = !each.fabric.empty() && each.fabric != host.nvlink_fabric;
    const std::string fault = elsewhere ? "it is in another clique, " + each.fabric : each.fabric_fault;
    if (host.nvlink_fabric_fault.empty() && !fault.empty())
      host.nvlink_fabric_fault = fmt::format("GPU {}: {}", each.gpu.index, fault);
  }
  if (!host.nvlink_fabric.empty())
    host.imex_channel = !sysfs::list(root / "dev/nvidia-caps-imex-channels").empty();
}

void add_gpus(GpuScope scope, const Hardware& tree, const sysfs::Path& root, Hardware& hardware, Host& host,
              std::vector<std::string>& notes) {
  std::vector<DriverGpu> gpus;
  bool from_driver = true;
  try {
    gpus = query_nvml(notes);
  } catch (const Failure& failure) {
    from_driver = false;
    for (const Gpu& gpu : tree.known_gpus()) gpus.push_back({gpu});
    const bool expected = !gpus.empty() || sysfs::exists(root / "dev/nvidiactl");
    notes.push_back(fmt::format("{}: NVML is not available ({})",
                                expected ? "NVLinks are unknown" : "no NVIDIA GPU was found",
                                failure.what()));
    if (expected && gpus.empty()) return;
  }
  if (const char* setting = std::getenv("CUDA_VISIBLE_DEVICES");
      setting != nullptr && scope == GpuScope::visible) {
    const size_t all = gpus.size();
    gpus = visible_gpus(gpus, setting);
    if (gpus.size() < all)
      notes.push_back(fmt::format("CUDA_VISIBLE_DEVICES shows {} of {} GPUs", gpus.size(), all));
  }

  std::vector<Gpu>& listed = hardware.gpus.emplace();
  std::set<std::string> switches;
  for (DriverGpu& each : gpus) {
    locate(each.gpu.pci, tree, root);
    ignore_power_saving(each.gpu.pci);
    listed.push_back(each.gpu);
    if (from_driver) host.gpu_uuids.push_back(each.uuid);
    for (const DriverGpu::Link& link : each.links) {
      if (link.end == NvLink::End::nvswitch && !link.bus_id.empty()) switches.insert(link.bus_id);
    }
  }
  if (from_driver || gpus.empty()) hardware.nvlinks = bundle_links(gpus);
  if (!hardware.nvswitches && !switches.empty()) hardware.nvswitches = static_cast<int>(switches.size());
  join_fabric(gpus, root, host);
}

}  // namespace

Inventory discover_host(GpuScope scope, const std::filesystem::path& root) {
  Inventory inventory;
  Host host{this_host_name()};
  // hwloc reads each PCI function's configuration space, which in a virtual machine takes milliseconds.
  const HwlocScope wanted = scope == GpuScope::none ? HwlocScope::processors : HwlocScope::devices;
  const Hardware tree = describe_host(load_hwloc_tree(wanted)).hardware;
  Hardware hardware = tree;
  hardware.cpu_quota = cgroup_cpu_quota(root);
  for (Bridge& bridge : hardware.bridges) sysfs::read_pci(root, bridge.pci);
  hardware.gpus.reset();
  if (scope != GpuScope::none) add_gpus(scope, tree, root, hardware, host, inventory.notes);

  NetworkDevices network = list_network_devices(root);
  query_verbs(network.nics, inventory.notes);
  for (Nic& nic : network.nics) {
    locate(nic.pci, tree, root);
    // For a NIC that the catalogue does not know, the driver says more than the id alone.
    nic.model = join({sysfs::driver_of(root, nic.pci.bus_id), nic.pci.id}, " ");
  }
  hardware.nics.reset();
  if (sysfs::exists(root / "sys/class/net") || !network.nics.empty()) {
    hardware.nics = std::move(network.nics);
  } else {
    inventory.notes.emplace_back("network interfaces are unknown: /sys/class/net is missing");
  }
  host.addresses = std::move(network.addresses);

  Catalogue::standard().complete(hardware);
  host.hardware = std::make_shared<const Hardware>(std::move(hardware));
  inventory.hosts.push_back(std::move(host));
  return inventory;
}

}  // namespace weft
