#pragma once

#include <optional>

#include "runtime/bootstrap/bootstrap.h"
#include "topology/model/topology.h"

namespace weft::tools {

struct ClusterView {
  std::optional<Topology> topology;  // on rank 0 only
  int leader = 0;                    // the lowest rank on this host
  std::string host_name;             // on the leader, as the topology has it
};

// Collective: all of the job's hosts, with the switches that can be found.
ClusterView discover_cluster(Bootstrap& job, bool find_switches);
// This host or, under a launcher, the same.
std::optional<Topology> discover_cluster(bool find_switches);

}  // namespace weft::tools
