#pragma once

#include <span>

#include "tools/check/layout.h"
#include "topology/model/topology.h"

namespace weft::checking {

// What a rank tells of itself.
struct RankFacts {
  int leader = 0;  // the lowest rank on its host
  std::string host_name;
  int cores = 1;
  std::vector<std::string> gpu_bus_ids;  // by CUDA's device number
  bool has_nccl = false;
  GpuAccess gpu_access;
  std::string nccl_version;
};

// Shares each host's rails and GPUs among its ranks. `streams` is 0 to choose by the ports' rates.
Layout find_layout(const Topology& topology, std::span<const RankFacts> ranks, int streams);

// By name, with or without a domain.
std::optional<int> find_host(const Topology& topology, std::string_view name);

}  // namespace weft::checking
