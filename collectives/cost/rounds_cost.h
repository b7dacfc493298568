// Predicts the time of a schedule that is made of rounds.
#pragma once

#include "collectives/cost/nccl_model.h"
#include "collectives/schedule/schedule.h"

namespace weft {

// A schedule made of rounds, whose transfers are NCCL's and whose folds are Weft's GPU kernel.
double predict_rounds_us(const Schedule& schedule, const Collective& collective, const Grouping& domains,
                         const NcclTeam& team, double gpu_memory_gbyte_per_s);

}  // namespace weft
