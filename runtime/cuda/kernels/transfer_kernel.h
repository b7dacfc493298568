// The kernel for sends and receives.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

inline constexpr int kMaxMoves = 64;

// A block serves one lane, or on a crowded GPU several, up to kMaxMoves lanes of moves in all.
struct TransferArguments {
  const Move& add(Move move) {
    move.after = -1;
    for (int earlier = 0; earlier < count; ++earlier) {
      if (moves[earlier].mine == move.mine) move.after = static_cast<int8_t>(earlier);
    }
    return moves[count++] = move;
  }

  // Of a move between GPUs.
  WEFT_HOST_DEVICE size_t span_of(const Move& move) const {
    constexpr size_t kGranule = 128;
    constexpr size_t kWorthALane = 8192;
    const size_t least = slot_bytes < kWorthALane ? slot_bytes : kWorthALane;
    const size_t even =
        (((move.row_bytes + (1 << lane_shift) - 1) >> lane_shift) + kGranule - 1) / kGranule * kGranule;
    return even < least ? least : even;
  }

  HostWords* host;
  uint32_t* failed;  // on the GPU
  uint64_t timeout_ns;
  size_t slot_bytes;
  size_t piece_bytes;  // of each row in a chunk
  int lane_shift = 0;
  int lanes_per_block = 1;
  // A pipe's own slots are few and small in a large domain. So long sends borrow larger ones, unless another
  // launch has them, and wait until those have been read.
  Workspace* long_sends_in;  // null if there are none
  int count;
  Move moves[kMaxMoves];
};
static_assert(sizeof(TransferArguments) <= 4096);

EntryPoint<TransferArguments> transfer_kernel();

}  // namespace weft::cuda
