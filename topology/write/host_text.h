#pragma once

#include <string>
#include <vector>

#include "topology/model/host_type.h"

namespace weft {

// The tree of NUMA nodes, PCIe switches, GPUs and NICs, then the matrix of connections, as lines.
std::vector<std::string> host_type_lines(const HostType& type);

}  // namespace weft
