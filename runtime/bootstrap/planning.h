// What shapes a communicator's plans on both kinds of memory, and is equal on every rank.
#pragma once

#include "collectives/planner.h"
#include "collectives/tuning_table.h"
#include "control/settings.h"
#include "runtime/bootstrap/set_up.h"

namespace weft {

class Planning {
 public:
  // For rank 0, whose answer is every rank's `has_table`. Costs at most one stat.
  static bool has_table(const Settings& settings, int ranks);

  // Collective. Rank 0 reads the table in WEFT_TUNING for all, and a damaged one fails the call everywhere.
  // Without that setting, it reads the user's saved tables for this number of ranks.
  Planning(const SetUp& set_up, const Settings& settings, int shared_cores, bool has_table);

  // Local. With the choices that were measured on this job shape. If they are stale, rank 0 says so once.
  Planner make_planner(const Tiers& tiers, PlannerOptions options) const;

 private:
  std::vector<TunedChoice> tuned_choices(const JobShape& job) const;

  PlannerOptions common_;
  TuningTable table_;
  bool speaks_;
  bool is_named_;  // by WEFT_TUNING; only rank 0 knows, so it must not change a plan
};

}  // namespace weft
