// What the hosts that send out of their pods ask of the cables that lead up from one switch level.
#pragma once

#include <vector>

#include "topology/model/topology.h"

namespace weft {

// A host is where its first rail is, so that one stray cable or a storage network joins no groups.
// It is -1 for a host that is in no pod of this level.
int pod_of(const Topology& topology, const SwitchLevel& level, int host);

class UplinkLoad {
 public:
  UplinkLoad(const Topology& topology, const SwitchLevel& level, const std::vector<int>& sending_hosts);

  // The worst among the pods of this host's rails, and at least 1.
  double oversubscription(int host) const;

 private:
  const Topology& topology_;
  const SwitchLevel& level_;
  std::vector<double> gbit_per_s_;  // by pod
};

}  // namespace weft
