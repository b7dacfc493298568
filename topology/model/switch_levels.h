#pragma once

#include <optional>
#include <vector>

#include "topology/model/inventory.h"

namespace weft {

// A cable from a host, or from an adapter of no known host, to a switch.
struct Attachment {
  std::optional<int> host;
  std::optional<int> adapter;
  int network_switch = 0;
  int cable = 0;
};

// Aggregation nodes are left out.
std::vector<Attachment> find_attachments(const Fabric& fabric);

// Fills in the levels that the source left 0. A switch that no host reaches keeps it.
void assign_switch_levels(Fabric& fabric);

// The switches up to one level fall into pods: the parts that they join without going higher.
struct SwitchLevel {
  struct Pod {
    // Unknown if any cable's rate is.
    std::optional<double> to_hosts_gbit_per_s = 0.0;
    std::optional<double> up_gbit_per_s = 0.0;
    // Unknown too where nothing leads up.
    std::optional<double> oversubscription() const;
  };
  std::vector<int> pod_of_switch;  // -1 for a switch above this level
  std::vector<Pod> pods;
};

// Level 1 comes first.
std::vector<SwitchLevel> find_switch_levels(const Fabric& fabric);

}  // namespace weft
