// The kernel for small calls. A block has a thread for each rank and word of a tile.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// A buffer as the words of each rank's part. Packet kernels move a few MiB at most, so 32 bits hold any
// offset.
struct PacketParts {
  WEFT_HOST_DEVICE int offset(int part, int word) const {
    return part * stride + word * int{kCudaPacketPayload};
  }
  // The bytes from there to the end of the part, or 0 and less.
  WEFT_HOST_DEVICE int rest(int part, int word) const {
    const int end = part * stride + part_bytes;
    return (end < bytes ? end : bytes) - offset(part, word);
  }

  int stride;  // 0 if all ranks have the same part
  int part_bytes;
  int bytes;
};

inline constexpr int kEveryRank = -1;

struct PacketArguments {
  TeamView team;
  Call call;
  PacketParts in;   // by receiver
  PacketParts out;  // by sender
  int words;        // these two are the KernelPlan's
  int tile_shift;
  int sender;
  bool two_shot;
};

inline size_t packet_shared_bytes(int ranks) { return ranks * sizeof(Header); }
EntryPoint<PacketArguments> packet_kernel_for(DataType type);

}  // namespace weft::cuda
