#include "topology/discover/hwloc.h"

#include <hwloc.h>

#include "support/error.h"
#include "topology/model/validate.h"

namespace weft {
namespace {

using Type = HwlocObject::Type;

std::vector<int> members(hwloc_const_bitmap_t set) {
  std::vector<int> list;
  if (set == nullptr) return list;
  for (int bit = hwloc_bitmap_first(set); bit >= 0 && bit < kMaxCpusPerHost;
       bit = hwloc_bitmap_next(set, bit)) {
    list.push_back(bit);
  }
  return list;
}

void copy_pci(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& from, HwlocObject& to) {
  to.pci.bus_id = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", from.domain, from.bus, from.dev, from.func);
  to.pci.id = fmt::format("{:04x}:{:04x}", from.vendor_id, from.device_id);
  to.pci_class = from.class_id;
}

HwlocObject copy(hwloc_obj_t from) {
  HwlocObject to{.os_index = static_cast<int>(from->os_index),
                 .cpus = members(from->cpuset),
                 .numa_nodes = members(from->nodeset)};
  for (const char* key : {"CPUModel", "DMIProductName"}) {
    if (const char* value = hwloc_obj_get_info_by_name(from, key)) to.infos[key] = value;
  }
  if (from->type == HWLOC_OBJ_PACKAGE) to.type = Type::package;
  if (from->type == HWLOC_OBJ_CORE) to.type = Type::core;
  if (from->type == HWLOC_OBJ_PU) to.type = Type::cpu;
  if (from->type == HWLOC_OBJ_NUMANODE) {
    to.type = Type::numa_node;
    to.bytes = from->attr->numanode.local_memory;
  } else if (hwloc_obj_type_is_dcache(from->type) != 0) {
    to.type = Type::cache;
    to.bytes = from->attr->cache.size;
    to.cache_level = static_cast<int>(from->attr->cache.depth);
    to.line_bytes = static_cast<int>(from->attr->cache.linesize);
  } else if (from->type == HWLOC_OBJ_BRIDGE) {
    to.type =
        from->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST ? Type::host_bridge : Type::pci_bridge;
    if (to.type == Type::pci_bridge) copy_pci(from->attr->bridge.upstream.pci, to);
  } else if (from->type == HWLOC_OBJ_PCI_DEVICE) {
    to.type = Type::pci_device;
    copy_pci(from->attr->pcidev, to);
  }
  for (hwloc_obj_t child : {from->memory_first_child, from->first_child, from->io_first_child}) {
    for (; child != nullptr; child = child->next_sibling) to.children.push_back(copy(child));
  }
  return to;
}

}  // namespace

HwlocObject load_hwloc_tree(HwlocScope scope) {
  hwloc_topology_t tree = nullptr;
  if (hwloc_topology_init(&tree) != 0) fail_errno("start hwloc");
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(tree,
                                                                                 hwloc_topology_destroy);
  if (scope == HwlocScope::devices) {
    hwloc_topology_set_type_filter(tree, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(tree, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  }
  // Left alone, hwloc moves the thread to each CPU in turn to run CPUID there, starts every GPU runtime, and
  // scans the PCI bus a second time for its devices' names.
  unsigned long flags = HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
#if HWLOC_API_VERSION >= 0x20800
  flags |=
      HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
#endif
  hwloc_topology_set_flags(tree, flags);
  for (const char* component : {"x86", "pci", "opencl", "cuda", "nvml", "rsmi", "levelzero", "gl"}) {
    hwloc_topology_set_components(tree, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  if (hwloc_topology_load(tree) != 0) fail_errno("read this host's topology with hwloc");
  return copy(hwloc_get_root_obj(tree));
}

}  // namespace weft
