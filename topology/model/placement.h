#pragma once

#include <optional>
#include <vector>

#include "topology/model/topology.h"

namespace weft {

// Where a collective's buffers are.
enum class MemoryKind { host, gpu };

struct RankPlace {
  int host = 0;
  // A place in the host's Hardware::gpus. Where the GPUs are unknown, any number that tells them apart.
  std::optional<int> gpu;
  bool operator==(const RankPlace&) const = default;
};

// By rank.
using Placement = std::vector<RankPlace>;

// Fills the hosts in order. By default each gets a rank a GPU; without GPUs, a rank a core, or one rank if
// the cores are unknown. Ranks beyond a host's GPUs share them in turn. Throws ErrorCode::invalid_argument if
// the hosts are too few.
Placement fill_hosts(const Topology& topology, int ranks, std::optional<int> ranks_per_host = std::nullopt);

}  // namespace weft
