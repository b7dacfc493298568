// Bytes that the whole job sends. Each counts at the outermost tier that it reaches.
#pragma once

#include <string>
#include <vector>

#include "collectives/planner.h"

namespace weft {

struct Traffic {
  std::string tier;
  bool uses_network = false;
  double bytes = 0;
};

// Innermost first, without the tiers that carry nothing. NCCL's collectives count as rings.
std::vector<Traffic> traffic_of(const Planner& planner, const Plan& plan);

// The most NICs that one of the plan's phases drives, over all hosts.
int nics_used(const Planner& planner, const Plan& plan);

// "NVSwitch", "InfiniBand, switch level 2"
std::string tier_name(const Tier& tier);

}  // namespace weft
