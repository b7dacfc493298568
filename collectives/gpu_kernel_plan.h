// The shapes and the times of Weft's kernels on GPUs.
#pragma once

#include "collectives/kernel_plan.h"

namespace weft {

// As plan_kernel().
std::optional<KernelPlan> plan_gpu_kernel(Kernel kernel, const DomainModel& domain,
                                          const Collective& collective);

// The kernel that only compares the signatures of a call.
KernelPlan plan_meeting(int ranks);
// Of a kernel that sends so many words to each peer in packets.
int tile_shift_for(size_t words, int ranks);

// The root of a broadcast or a reduce owns no part, or its link would carry that part twice.
constexpr int owners_of(CollectiveKind kind, int ranks) {
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::reduce ? ranks - 1 : ranks;
}
// The bytes of the output for each of the input.
constexpr int widening_of(const Collective& collective) {
  return static_cast<int>(size_of(collective.output_type()) / size_of(collective.type));
}
// The slices that a slot of a pipeline's staging holds.
constexpr int cells_of(const Collective& collective, int ranks) {
  using enum CollectiveKind;
  const CollectiveKind kind = collective.kind;
  if (kind == all_gather || kind == broadcast || kind == scatter) return 1;
  return kind == all_reduce || kind == reduce ? ranks + widening_of(collective) : ranks;
}

// Whether calls that are short enough for packets can also skip them. Each type takes a kernel.
constexpr bool has_short_zero_copy(const Collective& collective) {
  const DataType type = collective.type;
  return !reduces(collective.kind) || type == DataType::float32 || type == DataType::float16 ||
         type == DataType::bfloat16;
}

// Of the kernel for uneven collectives: its blocks, and what each stages in a step.
int uneven_blocks(const DomainModel& domain);
uint32_t uneven_slot_bytes(const DomainModel& domain);

// The round trip of a load over that link.
double peer_load_us(LinkKind link, int compute_capability);
// Enough loads in flight to fill the links, while most of the GPU goes on computing.
int blocks_for_links(const DomainModel& domain);

}  // namespace weft
