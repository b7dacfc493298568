// What WEFT_LOG shows of a communicator.
#pragma once

#include "collectives/job_model.h"
#include "collectives/plan.h"
#include "control/settings.h"
#include "runtime/bootstrap/roster.h"
#include "runtime/call/call_id.h"

namespace weft {

// At level info, from rank 0: the hosts and domains, and what joins them.
void log_job(const Roster& roster, const JobModel& job, bool has_nccl);

// At level info, from rank 0: each plan, the first time that it is chosen for a call.
void log_plan(const Roster& roster, MemoryKind memory, const Collective& collective, const Plan& plan);

// At level debug, from every rank.
void log_call(const Roster& roster, const CallId& call, std::string_view algorithm, std::string_view label);

}  // namespace weft
