// The kernel for short calls. A block has a thread for each rank and word of a tile.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/zero_copy.h"

namespace weft::cuda {

// A buffer as each rank's part. Packet kernels move a few MiB at most, so 32 bits hold any offset.
struct PacketParts {
  WEFT_HOST_DEVICE int offset(int part) const { return part * stride; }
  // 0 and less past the buffer's end.
  WEFT_HOST_DEVICE int bytes_of(int part) const {
    return bytes - offset(part) < part_bytes ? bytes - offset(part) : part_bytes;
  }

  int stride;  // 0 if all ranks have the same part
  int part_bytes;
  int bytes;
};

inline constexpr int kEveryRank = -1;

struct PacketArguments {
  WEFT_HOST_DEVICE bool carries(int from, int to) const {
    return (sender == kEveryRank || sender == from) && (receiver == kEveryRank || receiver == to);
  }

  TeamView team;
  Call call;
  PacketParts in;   // by receiver
  PacketParts out;  // by sender
  int words;        // these two are the KernelPlan's
  int tile_shift;
  int sender;
  int receiver;
  bool two_shot;
  ZeroCopyArguments zero_copy;
};

EntryPoint<PacketArguments> packet_kernel_for(DataType type);
// For the types of has_short_zero_copy().
EntryPoint<PacketArguments> zero_copy_kernel_for(DataType type);

}  // namespace weft::cuda
