// Turns a phase into rounds of transfers, for NCCL or GPUDirect.
#pragma once

#include <functional>

#include "collectives/schedule/cursor.h"
#include "runtime/call/step_buffers.h"
#include "runtime/call/transfer.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

// Enqueues a schedule of rounds, which `cursor` has started: `exchange` moves each round's bytes, and Weft's
// kernel folds them. Peers are numbered as in the cursor's team.
void enqueue_rounds(ScheduleCursor& cursor, const StepBuffers& buffers, int ranks,
                    const std::function<void(std::span<const Transfer>)>& exchange, cudaStream_t stream);

// A call that only deals out parts, as one round. It includes the pair from this rank to itself, unless that
// part is in place.
std::vector<Transfer> parts_of(const Call& call, int rank, int ranks);

}  // namespace weft::cuda
