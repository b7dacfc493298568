// Finds out how the ranks' GPUs are joined.
#pragma once

#include "runtime/cuda/backends/backend.h"

namespace weft::cuda {

// Collective, with every rank's GPU: the job's tiers, equal on every rank. Without `fabric`, NVLink ends at
// each host.
Tiers survey_gpus(const SetUp& set_up, std::span<const GpuInfo> by_rank, bool fabric);

}  // namespace weft::cuda
