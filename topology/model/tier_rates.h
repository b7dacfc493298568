#pragma once

// The link kinds and rates of tiers. Each function fills in a tier from the hardware that the ranks use.

#include <vector>

#include "topology/model/tiers.h"

namespace weft {

// The ranks that a job has on one host.
struct HostLoad {
  int host = 0;
  int ranks = 0;
  std::vector<int> ranks_on_gpu;  // by place in Hardware::gpus
};

std::vector<HostLoad> find_host_loads(const Topology& topology, const Placement& placement);

void rate_shared_memory(Tier& tier, const std::vector<HostLoad>& loads);
void rate_same_gpu(Tier& tier, const Topology& topology, const std::vector<HostLoad>& loads);
void rate_nvlink(Tier& tier, const Topology& topology, const std::vector<HostLoad>& loads, bool across_hosts);
void rate_pcie(Tier& tier, const Topology& topology, const std::vector<HostLoad>& loads);
void rate_network(Tier& tier, const Topology& topology, const std::vector<HostLoad>& loads,
                  MemoryKind memory);
// For traffic that leaves the pods of the given switch level.
double find_oversubscription(const Topology& topology, const std::vector<HostLoad>& loads,
                             const SwitchLevel& level);

}  // namespace weft
