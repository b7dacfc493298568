#pragma once

// Each reader takes text from clean_paste(), and throws ErrorCode::invalid_argument with the line of what is
// wrong.

#include <string_view>

#include "topology/model/inventory.h"

namespace weft {

Inventory read_nccl_xml(std::string_view text);
Inventory read_hwloc_xml(std::string_view text);
Inventory read_nvidia_smi(std::string_view text);
Inventory read_ibnetdiscover(std::string_view text);
Inventory read_ibnetdiscover_ports(std::string_view text);
Inventory read_slurm_conf(std::string_view text);
// Reads the topology of that name, or without one the cluster's default.
Inventory read_slurm_yaml(std::string_view text, std::string_view name = {});

// Whether a line is the first GPU's row in the matrix of `nvidia-smi topo -m`.
bool is_first_matrix_row(std::string_view line);
// The same, but also after other text, such as a host's label or a log's time stamp.
bool holds_first_matrix_row(std::string_view line);
// Whether a line begins like one of `ibnetdiscover -p`.
bool is_port_list_line(std::string_view line);

}  // namespace weft
