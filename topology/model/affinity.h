#pragma once

// What a rank should use of its host.

#include <optional>
#include <string>
#include <string_view>

#include "topology/model/host_type.h"
#include "topology/model/inventory.h"

namespace weft {

// A GPU's place in Hardware::gpus, by its UUID ("GPU-8f6e...") or its bus id in any case and width.
std::optional<int> find_gpu(const Host& host, std::string_view uuid_or_bus_id);

CpuList cpus_in_both(const CpuList& a, const CpuList& b);

struct Affinity {
  // Unset, and the next two empty, where the host has no usable NIC.
  std::optional<int> nic;
  Port port;               // the NIC's fastest usable one
  std::string ucx_device;  // for UCX_NET_DEVICES: "mlx5_0:1", or without RDMA "eth0"
  CpuList cpus;            // those nearby; empty if unknown
};

Affinity affinity_of_nic(const HostType& type, int nic);
// For the index-th of a host's ranks: the rails on the NUMA nodes of its `bound` CPUs in
// turn or, if there is none, all rails.
Affinity affinity_of_cpus(const HostType& type, const CpuList& bound, int index);

}  // namespace weft
