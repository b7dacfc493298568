// Times a copy between the GPUs of a domain.
#pragma once

#include <functional>

#include "runtime/cuda/backends/backend.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// The rate of reading from the next rank if that is far below the plans', and otherwise 0. It spoils the
// staging. `finish` waits for the stream.
double measure_if_slow(const JobModel& job, const TeamView& team, cudaStream_t stream,
                       const std::function<void()>& finish);

// Collective in the job, with each rank's result. The plans stay as they are, because a timing must not
// change a run's bits.
void warn_of_slow_links(const BackendStart& start, const JobModel& job, double slow_gbyte_per_s);

}  // namespace weft::cuda
