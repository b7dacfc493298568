#include "topology/discover/hwloc_object.h"

#include <algorithm>

#include "support/text.h"

namespace weft {
namespace {

using Type = HwlocObject::Type;

struct Place {
  std::optional<int> numa_node;
  std::optional<int> bridge;
  // Below a host bridge, PCI bridges alternate: a port that faces down, then a switch's port that faces up.
  bool next_faces_up = false;
};

// Like hosts differ by the few pages that their kernels reserve.
std::optional<uint64_t> rounded_memory(uint64_t bytes) {
  if (bytes == 0) return std::nullopt;
  return bytes > kGiB ? (bytes / (kGiB / 2) + 1) / 2 * kGiB : bytes;
}

class Walker {
 public:
  HwlocHost walk(const HwlocObject& root) && {
    hardware_.system = root.info("DMIProductName");
    visit(root, {root.numa_nodes.size() == 1 ? std::optional(root.numa_nodes[0]) : std::nullopt}, true);
    if (hardware_.packages.empty()) hardware_.packages.push_back({"", root.cpus});
    if (hardware_.cores.empty()) hardware_.cores = std::move(cpus_);
    std::ranges::sort(hardware_.numa_nodes, {}, &NumaNode::id);
    std::ranges::stable_sort(hardware_.caches, {}, &Cache::level);
    if (hardware_.nics) std::ranges::stable_sort(*hardware_.nics, natural_less, &Nic::name);

    std::vector<std::string> uuids;
    for (auto& [bus_id, found] : gpus_) {
      found.first.index = hardware_.gpu_count();
      append(hardware_.gpus, found.first);
      uuids.push_back(found.second);
    }
    if (std::ranges::all_of(uuids, &std::string::empty)) uuids.clear();
    return {std::move(hardware_), std::move(uuids), std::move(addresses_)};
  }

 private:
  template <class T>
  static void append(std::optional<std::vector<T>>& list, T item) {
    if (!list) list.emplace();
    list->push_back(std::move(item));
  }

  void visit(const HwlocObject& object, Place place, bool is_root = false) {
    if (!is_root && !object.numa_nodes.empty()) place.numa_node = object.numa_nodes.front();
    Pci pci = object.pci;
    pci.numa_node = place.numa_node;
    pci.bridge = place.bridge;
    const size_t devices_before = devices_;
    const size_t bridges_before = hardware_.bridges.size();

    switch (object.type) {
      case Type::package:
        hardware_.packages.push_back({std::string(trim(object.info("CPUModel"))), object.cpus});
        break;
      case Type::numa_node:
        hardware_.numa_nodes.push_back({object.os_index, object.cpus, rounded_memory(object.bytes)});
        break;
      case Type::cache: add_cache(object); break;
      case Type::core: hardware_.cores.push_back(object.cpus); break;
      case Type::cpu: cpus_.push_back(object.cpus); break;
      case Type::host_bridge:
      case Type::pci_bridge:
        if (object.type == Type::host_bridge || place.next_faces_up) {
          place.bridge = static_cast<int>(bridges_before);
          hardware_.bridges.push_back({pci, object.type == Type::pci_bridge});
        }
        place.next_faces_up = object.type == Type::pci_bridge && !place.next_faces_up;
        break;
      case Type::pci_device: add_device(object, pci); break;
      default: break;
    }
    for (const HwlocObject& child : object.children) visit(child, place);
    if (devices_ == devices_before) hardware_.bridges.resize(bridges_before);
  }

  void add_cache(const HwlocObject& object) {
    std::vector<Cache>& caches = hardware_.caches;
    auto like = std::ranges::find_if(caches, [&](const Cache& cache) {
      return cache.level == object.cache_level && cache.bytes == object.bytes;
    });
    if (like == caches.end())
      like = caches.insert(like, {object.cache_level, object.bytes, object.line_bytes});
    ++like->count;
  }

  void add_device(const HwlocObject& object, const Pci& pci) {
    const bool nvidia = pci.id.starts_with("10de:");
    const bool has_rdma =
        std::ranges::count(object.children, HwlocObject::OsDevice::rdma, &HwlocObject::os_device) > 0;
    if (object.subtype == "NVSwitch" || (nvidia && object.pci_class == 0x0680)) {
      hardware_.nvswitches = hardware_.nvswitches.value_or(0) + 1;
    } else if (nvidia && object.pci_class >> 8 == 0x03) {
      add_gpu(object, pci);
    } else if (has_rdma || object.pci_class >> 8 == 0x02) {
      add_nic(object, pci);
    }
  }

  void add_gpu(const HwlocObject& object, const Pci& pci) {
    Gpu gpu{.pci = pci};
    std::string uuid;
    for (const HwlocObject& device : object.children) {
      if (gpu.model.empty()) gpu.model = device.info("GPUModel");
      if (uuid.empty()) uuid = device.info("NVIDIAUUID");
      const std::string memory = device.info("CUDAGlobalMemorySize");  // "1024" or "1024KiB"
      if (const auto kib = to_integer<uint32_t>(memory.substr(0, memory.find('K'))))
        gpu.memory_bytes = *kib * kKiB;
    }
    if (!gpus_.try_emplace(pci.bus_id, gpu, uuid).second) {
      fail(ErrorCode::invalid_argument, "two GPUs have the bus id {}", pci.bus_id);
    }
    ++devices_;
  }

  void add_nic(const HwlocObject& object, const Pci& pci) {
    const Network network = object.pci_class == 0x0207   ? Network::infiniband
                            : object.pci_class == 0x0200 ? Network::ethernet
                                                         : Network::unknown;
    Nic nic{.model = object.info("PCIDevice"), .pci = pci};
    std::vector<std::string> interfaces;
    for (const HwlocObject& device : object.children) {
      if (device.os_device == HwlocObject::OsDevice::network) interfaces.push_back(device.name);
      if (device.os_device == HwlocObject::OsDevice::rdma) add_rdma_ports(nic, device, network);
    }
    if (!nic.ports.empty() || network == Network::infiniband) {
      nic.rdma = true;
    } else if (!interfaces.empty()) {
      nic.rdma = false;
    }
    for (size_t index = 0; index < interfaces.size(); ++index) {
      if (index == nic.ports.size() && nic.rdma != true)
        nic.ports.push_back({.device = interfaces[index], .network = network});
      if (index < nic.ports.size()) nic.ports[index].interface = interfaces[index];
    }
    nic.name = nic.ports.empty() ? "" : nic.ports.front().device;
    append(hardware_.nics, std::move(nic));
    ++devices_;
  }

  void add_rdma_ports(Nic& nic, const HwlocObject& device, Network network) {
    std::string digits = device.info("NodeGUID");
    std::erase(digits, ':');
    const uint64_t guid = to_integer<uint64_t>(digits, 16).value_or(0);
    for (int number = 1;; ++number) {
      const std::string state = device.info(fmt::format("Port{}State", number));
      if (state.empty() && number > 1) return;
      nic.ports.push_back({.device = device.name,
                           .number = number,
                           .network = network,
                           .state = rdma_port_state(to_integer(state).value_or(0))});
      if (guid != 0) addresses_.push_back({device.name, number, guid});
    }
  }

  Hardware hardware_;
  std::vector<CpuList> cpus_;
  std::map<std::string, std::pair<Gpu, std::string>> gpus_;  // with their UUIDs, by bus id
  std::vector<PortAddress> addresses_;
  size_t devices_ = 0;
};

}  // namespace

std::string HwlocObject::info(std::string_view key) const {
  const auto found = infos.find(key);
  return found != infos.end() ? found->second : "";
}

HwlocHost describe_host(const HwlocObject& root) { return Walker().walk(root); }

}  // namespace weft
