#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/model/topology.h"

namespace weft {

// Reads any of the formats, which it recognises from the content, and completes the hardware from the
// catalogue. `slurm_topology` chooses among those of a topology.yaml. Throws ErrorCode::invalid_argument.
Inventory read_inventory(std::string_view content, std::string_view slurm_topology = {});

// Reads and merges files. "-" is standard input, and "HOSTS=FILE" says which hosts a one-host file describes.
// The notes include what plans will assume.
Topology read_topology(const std::vector<std::string>& sources, std::string_view slurm_topology = {});

}  // namespace weft
