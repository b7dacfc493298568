// Times a copy between the GPUs of a domain.
#pragma once

#include "runtime/cuda/backends/backend.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// Collective in the job, before the first call. `team` is null for a rank without peers. The plans stay as
// they are, because a timing must not change a run's bits.
void warn_of_slow_links(const BackendStart& start, const JobModel& job, const TeamView* team);

}  // namespace weft::cuda
