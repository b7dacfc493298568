// Which fused kernel can serve a call, in which shape, and how fast.
#pragma once

#include <optional>
#include <string_view>

#include "collectives/collective.h"
#include "topology/model/tiers.h"

namespace weft {

// Weft's fused kernels, for ranks that share memory. All of them fold by the contract's tree.
enum class Kernel {
  one_shot,         // data travels with its flag, in one exchange
  two_shot_packet,  // all-reduce on GPUs, in two such exchanges
  pipeline,         // slice by slice, with flags of their own; for all-reduce, this is two-shot
};
inline constexpr Kernel kKernels[] = {Kernel::one_shot, Kernel::two_shot_packet, Kernel::pipeline};

std::string_view name_of(Kernel kernel, CollectiveKind kind);

// What the planner knows of a domain.
struct DomainModel {
  MemoryKind memory = MemoryKind::host;
  int ranks = 1;
  double gbyte_per_s = 0;  // that each can read from the others while all do
  // Of GPUs:
  int max_blocks = 1;
  int ranks_per_gpu = 1;
  double peer_load_us = 0;  // the round trip to another GPU
  bool has_pcie = false;    // between some pair
};

// Each rank's part of a long call on GPUs, cut into slices. The blocks take them in turn.
struct Slices {
  // Of the slice at `offset` in something that ends at `end`.
  WEFT_HOST_DEVICE int bytes_at(size_t offset, size_t end) const {
    return offset >= end ? 0 : static_cast<int>(end - offset < bytes ? end - offset : bytes);
  }

  int blocks = 0;
  int count = 0;
  uint32_t bytes = 0;
};

struct KernelPlan {
  Kernel kernel = Kernel::one_shot;
  double predicted_us = 0;
  // On the host:
  size_t max_share = 0;        // bytes of a slice that one rank owns
  bool stream_output = false;  // the output is too large to stay in the caches
  // On the GPU:
  int blocks = 1;
  int words = 0;          // that a rank sends to each peer in one shot of packets
  int tile_shift = 0;     // a block takes 2^tile_shift of those at a time
  size_t part_bytes = 0;  // of the longer buffer, that one rank owns
  Slices staged;          // of a pipeline
  Slices zero_copy;       // if all ranks' buffers turn out to be shared; without blocks, that is not tried
  double link_bytes = 0;  // that the busiest GPU sends or receives, without the headers
  // Of a kernel that includes the call's norm, and otherwise 0:
  int norm_warps = 0;  // of a block
  int norm_run = 0;    // the pieces of a warp, with packets; the rows of a slice, in a pipeline
};

// Empty if the kernel cannot serve this call.
std::optional<KernelPlan> plan_kernel(Kernel kernel, const DomainModel& domain, const Collective& collective);

}  // namespace weft
