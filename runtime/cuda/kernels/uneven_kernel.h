// The kernel for uneven collectives. It compares the signatures and each pair's counts, carries the short
// parts in packets, and stages the long ones. A block has a thread for each rank and word of a tile.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

struct UnevenArguments {
  struct Peer {
    const std::byte* in;
    std::byte* out;
    size_t in_bytes;
    size_t out_bytes;
    size_t staged_before;  // this rank's bytes for the peers before this one
  };

  WEFT_HOST_DEVICE bool is_staged(size_t bytes) const {
    return bytes >= packets_below && bytes < staged_below;
  }

  TeamView team;
  Collective signature;
  // Of a part's bytes. Longer ones are left to others.
  size_t packets_below;
  size_t staged_below;
  // What this rank stages; at least 1 if it only collects. Then it has the plan's blocks, and the widest
  // tile.
  size_t staged_bytes;
  uint32_t slot_bytes;  // for one slice of all those, without the room to spare
  int blocks;           // of the plan
  int tile_shift;
  Peer peers[kMaxUnevenKernelRanks];
};
static_assert(sizeof(UnevenArguments) <= 4096);

EntryPoint<UnevenArguments> uneven_kernel();

}  // namespace weft::cuda
