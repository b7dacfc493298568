// Which fused kernel can serve a call, in which shape, and how fast.
#pragma once

#include <optional>
#include <string_view>

#include "collectives/slicing.h"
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
  int max_blocks = 1;      // of a CUDA kernel
  int ranks_per_gpu = 1;
};

struct KernelPlan {
  Kernel kernel = Kernel::one_shot;
  size_t max_share = 0;        // bytes of a slice that one rank owns
  bool stream_output = false;  // on the host: the output is too large to stay in the caches
  double predicted_us = 0;
  // On the GPU:
  int blocks = 1;
  int words = 0;       // that a rank sends to each peer in one shot of packets
  int tile_shift = 0;  // a block takes 2^tile_shift of those at a time
  Slicing staged;      // of a pipeline
  Slicing zero_copy;   // the same, if all ranks' buffers turn out to be shared
};

// The kernel that only compares the signatures of a call on GPUs.
KernelPlan plan_meeting(int ranks);

// Empty if the kernel cannot serve this call.
std::optional<KernelPlan> plan_kernel(Kernel kernel, const DomainModel& domain, const Collective& collective);

}  // namespace weft
