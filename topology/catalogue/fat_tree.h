#pragma once

#include <string>
#include <vector>

#include "topology/catalogue/catalogue.h"
#include "topology/model/inventory.h"

namespace weft {

// A fat tree without oversubscription, in which each rail of a group of hosts has a leaf to itself. Groups
// are made of whole racks.
Fabric make_fat_tree(int hosts, int hosts_per_rack, const std::vector<std::string>& nic_names,
                     double nic_gbit_per_s, const SwitchModel& model);

}  // namespace weft
