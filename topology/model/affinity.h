#pragma once

// What a rank should use of its host.

#include <optional>
#include <span>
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

// The NICs that a rank may send through, and the other ranks of its host that have the same.
struct NicShare {
  std::vector<int> nics;
  int turn = 0;  // among those ranks
  int sharers = 1;
};
// The rails on the NUMA nodes of the CPUs that the rank is bound to or, if there is none, all rails. `bound`
// has an entry for each rank of the host.
NicShare share_of_nics(const HostType& type, std::span<const CpuList> bound, int rank);

}  // namespace weft
