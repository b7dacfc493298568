// The kernel for sends and receives.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

inline constexpr int kMaxMoves = 64;

// One block for each lane.
struct TransferArguments {
  const Move& add(Move move) {
    move.after = -1;
    for (int earlier = 0; earlier < count; ++earlier) {
      if (moves[earlier].mine == move.mine) move.after = static_cast<int8_t>(earlier);
    }
    return moves[count++] = move;
  }

  HostWords* host;
  uint32_t* failed;  // on the GPU
  uint64_t timeout_ns;
  size_t slot_bytes;
  size_t piece_bytes;  // of each row in a chunk
  int count;
  Move moves[kMaxMoves];
};
static_assert(sizeof(TransferArguments) <= 4096);

EntryPoint<TransferArguments> transfer_kernel();

}  // namespace weft::cuda
