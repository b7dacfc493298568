// Times that the planner does not give, because it has no choice to make by them.
#pragma once

#include "collectives/planner.h"

namespace weft::tools {

// A plan that was made for faster links, with its times on those of `job`. `namesake` is the candidate of the
// same name that the planner makes for `job`.
Plan retimed(const Plan& plan, const Plan& namesake, const JobModel& job);

// Each rank sends this much to the next one. The plan has a name and a time, but no phases.
Plan plan_send_recv(const JobModel& job, size_t bytes);

}  // namespace weft::tools
