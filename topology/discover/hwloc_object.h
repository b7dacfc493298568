#pragma once

#include <map>
#include <string>
#include <vector>

#include "topology/model/inventory.h"

namespace weft {

// A node of hwloc's tree, copied from the library for this host or read from its XML for another.
struct HwlocObject {
  enum class Type {
    other,
    package,
    numa_node,
    cache,
    core,
    cpu,
    host_bridge,
    pci_bridge,
    pci_device,
    os_device
  };
  enum class OsDevice { other, network, rdma };

  Type type = Type::other;
  OsDevice os_device = OsDevice::other;
  std::string name;
  std::string subtype;
  int os_index = 0;
  CpuList cpus;
  std::vector<int> numa_nodes;
  uint64_t bytes = 0;  // of a NUMA node or cache
  int cache_level = 0;
  int line_bytes = 0;
  Pci pci;  // without its place in the tree
  int pci_class = 0;
  std::map<std::string, std::string, std::less<>> infos;
  std::vector<HwlocObject> children;

  std::string info(std::string_view key) const;
};

struct HwlocHost {
  // GPUs are NVIDIA's, in bus order. They and the NICs are unknown where the tree shows none, since lstopo
  // may have left them out.
  Hardware hardware;
  std::vector<std::string> gpu_uuids;
  std::vector<PortAddress> addresses;
};

HwlocHost describe_host(const HwlocObject& root);

}  // namespace weft
