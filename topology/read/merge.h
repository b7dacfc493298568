#pragma once

#include <vector>

#include "topology/model/inventory.h"

namespace weft {

// One inventory from several that describe parts or sides of a cluster.
//
// Hosts are the same if their names are, a domain that only one of them has aside, and an adapter goes to the
// host that reports its GUID. Hosts without a name all describe one build, which every named host is taken to
// have. Throws ErrorCode::invalid_argument where two contradict each other.
Inventory merge(std::vector<Inventory> parts);

// Two accounts of one host.
Hardware merge(const Hardware& first, const Hardware& second);

}  // namespace weft
