#pragma once

#include <vector>

#include "topology/check/warnings.h"

namespace weft {

// Faults inside a host. The warnings name no host.
std::vector<Warning> check_host_type(const HostType& type);
// Hosts unlike their peers, and racks.
void check_peers(const Topology& topology, std::vector<Warning>& warnings);
void check_cabling(const Topology& topology, std::vector<Warning>& warnings);

}  // namespace weft
