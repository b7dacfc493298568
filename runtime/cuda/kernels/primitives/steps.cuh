// Passes slices through the ranks' staging. A block takes its slices in turn, and in one step does each stage
// on a different one.
//
// A fence and a flag take about as long as a step. So the block's last whole warp, the control warp, trades
// flags while the others move data.
#pragma once

#include "collectives/kernel_plan.h"
#include "runtime/cuda/kernels/primitives/call_block.cuh"

namespace weft::cuda {

// Steps between a write and its peers' reads. The news that they have read takes as long again.
inline constexpr int kLag = kCudaSlots / 2;

// Which slice a block of the plan has in a round, and which slot of staging.
struct Round {
  int slice;
  int slot;
};

// After the headers have met. Staging is safe until the next call's have, so nothing closes the call.
// The working warps call `contribute(round)`, later `fold(round)`, and `collect(round)`: with the fold, or if
// that `has_results` for the peers, later again. `takes_part(peer)` says whom to wait for.
// With ControlCollects, the control warp also has a share of `collect`, once it has sent its flags.
template <bool ControlCollects = false, class TakesPart, class Contribute, class Fold, class Collect>
__device__ __forceinline__ void run_steps(CallBlock& block, const Slices& slices, bool has_results,
                                          int worker_warps, const TakesPart& takes_part,
                                          const Contribute& contribute, const Fold& fold,
                                          const Collect& collect) {
  const int last_lag = has_results ? 2 * kLag : kLag;
#pragma unroll 1
  for (int planned = blockIdx.x; planned < slices.blocks; planned += gridDim.x) {
    const auto exists = [&](int round) {
      return round >= 0 && round * slices.blocks + planned < slices.count;
    };
    const auto run = [&](const auto& stage, int round) {
      if (exists(round))
        stage(Round{round * slices.blocks + planned, planned * kCudaSlots + round % kCudaSlots});
    };
    const bool is_control = threadIdx.x / kWarp == worker_warps;
    const auto trades = [&](int step) {
      return is_control && (exists(step - kLag) || exists(step - last_lag));
    };
#pragma unroll 1
    for (int step = 0; step < last_lag || exists(step - last_lag); ++step) {
      if (trades(step)) block.await_peers(planned, step, takes_part);
      if (!block.sync()) return;
      if (is_control && step == kLag && slices.count <= gridDim.x) let_next_kernel_start();
      if (trades(step + 1)) block.barrier(planned).arrive(step + 1);
      if (threadIdx.x / kWarp < worker_warps) {
        run(contribute, step);
        run(fold, step - kLag);
      }
      if (threadIdx.x / kWarp < worker_warps + ControlCollects) run(collect, step - last_lag);
    }
  }
}

}  // namespace weft::cuda
