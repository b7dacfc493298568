#include "topology/model/uplink_load.h"

#include <algorithm>

namespace weft {

int pod_of(const Topology& topology, const SwitchLevel& level, int host) {
  const std::span<const Uplink> uplinks = topology.uplinks(host);
  return uplinks.empty() ? -1 : level.pod_of_switch[uplinks.front().attachment.network_switch];
}

UplinkLoad::UplinkLoad(const Topology& topology, const SwitchLevel& level,
                       const std::vector<int>& sending_hosts)
    : topology_(topology), level_(level), gbit_per_s_(level.pods.size()) {
  for (const int host : sending_hosts) {
    for (const Uplink& uplink : topology.uplinks(host)) {
      const int pod = level.pod_of_switch[uplink.attachment.network_switch];
      if (pod >= 0)
        gbit_per_s_[pod] += topology.fabric().cables[uplink.attachment.cable].gbit_per_s.value_or(0);
    }
  }
}

double UplinkLoad::oversubscription(int host) const {
  double worst = 1;
  for (const Uplink& uplink : topology_.uplinks(host)) {
    const int pod = level_.pod_of_switch[uplink.attachment.network_switch];
    const double up = pod >= 0 ? level_.pods[pod].up_gbit_per_s.value_or(0) : 0;
    if (up > 0) worst = std::max(worst, gbit_per_s_[pod] / up);
  }
  return worst;
}

}  // namespace weft
