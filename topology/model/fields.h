#pragma once

// The names under which hardware is stored, for reading and for writing. Hosts send it to each other by the
// same lists.

#include <array>

#include "topology/model/inventory.h"

namespace weft {

inline std::array<const char*, 3> enum_names(NvLink::End /*tag*/) { return {"gpu", "nvswitch", "cpu"}; }
inline std::array<const char*, 3> enum_names(Cable::End::Kind /*tag*/) {
  return {"switch", "adapter", "host"};
}
inline std::array<const char*, 5> enum_names(PortState /*tag*/) {
  return {nullptr, "up", "down", "initializing", "unused"};
}
inline std::array<const char*, 6> enum_names(Distance /*tag*/) {
  return {"PIX", "PXB", "PHB", "NODE", "SYS", nullptr};
}

void fields(auto& visit, Package& package) {
  visit("model", package.model);
  visit("cpus", package.cpus);
}

void fields(auto& visit, NumaNode& node) {
  visit.required("id", node.id);
  visit("cpus", node.cpus);
  visit("bytes", node.bytes);
}

void fields(auto& visit, Cache& cache) {
  visit.required("level", cache.level);
  visit.required("bytes", cache.bytes);
  visit("line_bytes", cache.line_bytes);
  visit("count", cache.count);
}

void fields(auto& visit, PcieLink& link) {
  visit.required("gbyte_per_s", link.gbyte_per_s);
  visit("gt_per_s", link.gt_per_s);
  visit("width", link.width);
}

void fields(auto& visit, Pci& pci) {
  visit("bus_id", pci.bus_id);
  visit("id", pci.id);
  visit("numa_node", pci.numa_node);
  visit("bridge", pci.bridge);
  visit("link", pci.link);
  visit("best_link", pci.best_link);
}

void fields(auto& visit, Bridge& bridge) {
  visit("is_switch", bridge.is_switch);
  visit("pci", bridge.pci);
}

void fields(auto& visit, Gpu& gpu) {
  visit.required("index", gpu.index);
  visit("model", gpu.model);
  visit("pci", gpu.pci);
  visit("compute_capability", gpu.compute_capability);
  visit("memory_bytes", gpu.memory_bytes);
  visit("memory_gbyte_per_s", gpu.memory_gbyte_per_s);
  visit("nvlink_gbyte_per_s", gpu.nvlink_gbyte_per_s);
  visit("nvlinks_down", gpu.nvlinks_down);
  visit("c2c_gbyte_per_s", gpu.c2c_gbyte_per_s);
  visit("mig_instances", gpu.mig_instances);
}

void fields(auto& visit, NvLink& link) {
  visit.required("gpu", link.gpu);
  visit.required("end", link.end);
  visit("peer", link.peer);
  visit.required("count", link.count);
}

void fields(auto& visit, Port& port) {
  visit("device", port.device);
  visit("number", port.number);
  visit("interface", port.interface);
  visit("network", port.network);
  visit("state", port.state);
  visit("gbit_per_s", port.gbit_per_s);
  visit("mtu", port.mtu);
  visit("roce_v2_gid_index", port.roce_v2_gid_index);
  visit("bond_members", port.bond_members);
}

void fields(auto& visit, Nic& nic) {
  visit("name", nic.name);
  visit("model", nic.model);
  visit("pci", nic.pci);
  visit("rdma", nic.rdma);
  visit("gpu_direct", nic.gpu_direct);
  visit("ports", nic.ports);
}

void fields(auto& visit, Hardware& hardware) {
  visit.line_per_field();
  visit("system", hardware.system);
  visit("packages", hardware.packages);
  visit("numa_nodes", hardware.numa_nodes);
  visit("cores", hardware.cores);
  visit("caches", hardware.caches);
  visit("cpu_quota", hardware.cpu_quota);
  visit("bridges", hardware.bridges);
  visit("gpus", hardware.gpus);
  visit("nics", hardware.nics);
  visit("nvlinks", hardware.nvlinks);
  visit("nvswitches", hardware.nvswitches);
  visit("stated_distances", hardware.stated_distances);
  visit("rack_trays", hardware.rack_trays);
  visit("rack_switch_trays", hardware.rack_switch_trays);
}

}  // namespace weft
