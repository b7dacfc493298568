#pragma once

#include "collectives/slicing.h"
#include "runtime/cuda/workspace.h"

namespace weft::cuda {

// Each function returns a kernel of one argument, for launch.h. A block has kCudaBlockThreads threads; in the
// packet kernel, one for each rank and word of a tile.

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
inline constexpr int kLeastTileShift = 3;  // a header takes 8 threads for each rank

struct PacketArguments {
  TeamView team;
  Call call;
  PacketParts in;                    // by receiver
  PacketParts out;                   // by sender
  int words;                         // that a rank sends to each peer in one shot
  int tile_shift = kLeastTileShift;  // a block takes 2^tile_shift words at a time
  int sender = kEveryRank;
  bool two_shot;
};
const void* packet_kernel_for(DataType type);

struct PipelineArguments {
  TeamView team;
  Call call;
  Offer offer;
  Slicing slicing;
  Slicing direct_slicing;  // if all offers match
  bool is_long;            // a direct fold then reads at L2's normal priority, which is 2 to 4% faster there
  // Each member's part of the offered buffers.
  std::byte* in_bases[kMaxCudaRanks];
  std::byte* out_bases[kMaxCudaRanks];
};
const void* pipeline_kernel_for(DataType type);

// Evenly spaced sources. A step has few of these, however many ranks there are.
struct SourceRun {
  const std::byte* first;
  ptrdiff_t stride;
  int count;
  bool raw;  // the factor applies
};

struct FoldArguments {
  std::byte* to;
  size_t count;
  double factor;
  int divisor;
  ReduceOp op;
  bool from_wide;
  bool to_wide;
  bool aligned;  // all buffers, to 16 bytes
  int sources;
  int run_count;
  SourceRun runs[32];
};
const void* fold_kernel_for(DataType type);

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
const void* transfer_kernel();

// Proves peer access, in one block. First each rank writes to every peer; then it looks for what they wrote,
// and reads back what it wrote. A peer for which that fails gets its bit in *unreachable.
struct ProbeArguments {
  TeamView team;
  uint64_t* unreachable;  // null for the writing
};
const void* probe_kernel();

// Adds one to a count on the GPU, and shows the host the sum and the label in one word.
struct MarkArguments {
  uint64_t* count;
  uint64_t* word;
  uint64_t label;
  uint64_t* history = nullptr;  // if set, it keeps the last kReplaysKept words
};
inline constexpr int kMarkLabelBits = 20;
const void* mark_kernel();

// The type whose kernels serve a call: data that is only moved, or combined bit by bit, is just bytes.
inline DataType kernel_type(const Collective& collective) {
  return reduces(collective.kind) && !is_bitwise(collective.op) ? collective.type : DataType::uint8;
}

}  // namespace weft::cuda
