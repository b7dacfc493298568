// What shapes a communicator's plans on both kinds of memory, and is equal on every rank.
#pragma once

#include "collectives/planner.h"
#include "collectives/tuning_table.h"
#include "control/settings.h"
#include "runtime/bootstrap/set_up.h"

namespace weft {

class Planning {
 public:
  // Collective. Rank 0 reads the tuning table for all; one that is damaged fails the call everywhere.
  Planning(const SetUp& set_up, const Settings& settings, int shared_cores, bool has_table);

  // With the table's choices if it was measured on this job shape. Otherwise rank 0 says why not, once.
  Planner make_planner(const Tiers& tiers, PlannerOptions options) const;

 private:
  PlannerOptions common_;
  TuningTable table_;
  bool speaks_;
};

}  // namespace weft
