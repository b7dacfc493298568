#pragma once

// What reports call things.

#include <string>
#include <vector>

#include "topology/model/topology.h"

namespace weft {

// "GPU3", "mlx5_0", or for a NIC without a name "NIC2".
std::string device_name(const Hardware& hardware, int device);
// Those that have one.
std::vector<std::string> host_names(const Topology& topology, const std::vector<int>& hosts);
// The hosts of each of Topology::types().
std::vector<std::vector<int>> hosts_by_type(const Topology& topology);

// "PCIe 5 x16", or "PCIe 31.5 GB/s" where only that is known.
std::string to_string(const PcieLink& link);
// As nvidia-smi has it.
const char* abbreviation(Distance distance);

}  // namespace weft
