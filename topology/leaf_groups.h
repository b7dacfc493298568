#pragma once

#include <vector>

#include "topology/model/topology.h"

namespace weft {

// Switches that serve mostly the same hosts: the rails of a rail-optimised unit, or one leaf alone.
struct LeafGroup {
  std::vector<int> switches;
  std::vector<int> hosts;  // those with most of their cables here
  int hostless_adapters = 0;
  int cables_per_host = 0;  // of most of them
};

// Every switch with a host or adapter is in one group, and so is every leaf without.
std::vector<LeafGroup> find_leaf_groups(const Topology& topology);

}  // namespace weft
