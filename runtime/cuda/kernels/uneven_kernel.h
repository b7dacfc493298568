// The kernel that opens an uneven collective: it compares the signatures and each pair's counts, and carries the
// short parts. A block has a thread for each rank and word of a tile.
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
  };

  TeamView team;
  Collective signature;
  size_t packets_below;  // bytes of a part
  int tile_shift;
  Peer peers[kMaxUnevenPacketRanks];
};
static_assert(sizeof(UnevenArguments) <= 4096);

EntryPoint<UnevenArguments> uneven_kernel();

}  // namespace weft::cuda
