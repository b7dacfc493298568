// Predicts the time of a schedule on host memory.
#pragma once

#include <vector>

#include "collectives/cost/constants.h"
#include "collectives/schedule/schedule.h"

namespace weft {

// What schedules on host memory run over. A rank drives one NIC.
struct HostLinks {
  // Consecutive hosts under the same switches, whose uplinks are slower than their NICs.
  struct Pod {
    int hosts;
    double oversubscription;
  };

  static HostLinks of(const Tiers& tiers);

  LinkCosts local = kSharedMemoryCosts;
  LinkCosts remote = kRdmaCosts;
  int nics = 1;  // a host
  double nic_gbyte_per_s = kUnseenNicGbytePerS;
  std::vector<Pod> pods;
  int shared_cores = 0;  // as in PlannerOptions
};

// The time of the first slice, and then of the busiest processor or wire for each further one. `copies` such
// schedules run side by side on the hosts, as the rails of a GPU plan do.
double predict_schedule_us(const Schedule& schedule, const Collective& collective, const Grouping& hosts,
                           const HostLinks& links, int copies = 1);

}  // namespace weft
