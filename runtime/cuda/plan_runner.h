#pragma once

#include "runtime/cuda/backends.h"

namespace weft::cuda {

// Enqueues the phases of the call's plan, each on its back end.
void run_plan(Backends& backends, const DeviceExecutor::Context& context, const Call& call, const CallId& id,
              cudaStream_t stream);

// Likewise for sends and receives, which have one back end for the whole job.
// With `are_parts`, they make up an uneven collective.
void run_transfers(Backends& backends, const Roster& roster, std::span<const Transfer> transfers,
                   bool are_parts, cudaStream_t stream);

}  // namespace weft::cuda
