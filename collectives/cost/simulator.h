// Times a schedule step by step, as a check on the formulas.
#pragma once

#include "collectives/cost/schedule_cost.h"

namespace weft {

struct Simulation {
  double time_us = 0;  // until the last rank is done, if all start together
  size_t local_bytes = 0;
  size_t network_bytes = 0;
  size_t network_messages = 0;
};

// Times every step of every rank. Ranks wait for a core; messages queue at NICs and at oversubscribed
// uplinks, and links hold `depth` of them. It shares the figures of predict_schedule_us but not its formulas,
// so that it can check them. Its time grows with the steps.
Simulation simulate(const Schedule& schedule, const Collective& collective, const Grouping& hosts,
                    const HostLinks& links, int depth);

}  // namespace weft
