#include "collectives/gpu_kernel_plan.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "collectives/cost/constants.h"
#include "collectives/kernel_limits.h"
#include "collectives/norm_plan.h"
#include "support/units.h"

namespace weft {
namespace {

using enum CollectiveKind;

// Fitted on an H100.
constexpr size_t kLeastSlice = 4 * kKiB;
constexpr size_t kZeroCopyFrom = 128 * kKiB;
constexpr size_t kLeastZeroCopySlice = 8 * kKiB;
// A zero-copy fold reads each byte once, so its slices only bound how long it goes on writing to a peer that
// has failed. Copies keep short ones: then one rank's read leaves the line in L2 for the next.
constexpr size_t kZeroCopySlice = 512 * kKiB;
constexpr double kLaunchUs = 2.8;
constexpr double kPacketUs = 0.7;  // a packet's way to a peer on the same GPU
constexpr double kStageUs = 2;     // a pipeline's first loads and stores
constexpr double kFenceUs = 1.5;
constexpr double kPacketBlockGbytePerS = 9;  // of the link, that one block can use
constexpr double kPipelineBlockGbytePerS = 21;

// What a block's loads have in flight: each warp copies 4 KiB at a time, and a fold of two ranks has the
// least.
constexpr size_t kWarpBytes = 4 * kKiB;
constexpr size_t kLeastInFlight = 32 * kKiB;

bool is_split(CollectiveKind kind) { return !has_part_per_rank(kind); }

size_t part_bytes_of(const Collective& collective, int ranks) {
  if (!is_split(collective.kind)) return collective.bytes();
  return round_up(divide_up(collective.bytes(), owners_of(collective.kind, ranks)), kCudaShareGranule);
}

// If every byte moves only as far as it must.
double least_link_bytes(const Collective& collective, int ranks) {
  const auto bytes = static_cast<double>(collective.bytes());
  if (collective.kind == all_reduce) return 2 * bytes * (ranks - 1) / ranks;
  return is_split(collective.kind) ? bytes : bytes * (ranks - 1);
}

int blocks_for(size_t work, size_t work_per_block, const DomainModel& domain) {
  return static_cast<int>(std::clamp<size_t>(divide_up(work, work_per_block), 1, domain.max_blocks));
}

// They are evened out, so that they divide well among the blocks.
Slices cut(size_t part_bytes, size_t longest, int most_blocks) {
  const size_t rounds = divide_up(part_bytes, longest * most_blocks);
  const size_t bytes = round_up(divide_up(part_bytes, rounds * most_blocks), kCudaShareGranule);
  const auto count = static_cast<int>(divide_up(part_bytes, bytes));
  return {std::min(most_blocks, count), count, static_cast<uint32_t>(bytes)};
}

size_t longest_slice(const DomainModel& domain, const Collective& collective, int blocks) {
  const int cells = cells_of(collective, domain.ranks);
  const size_t room = kCudaStagingBytes / (kCudaSlots * blocks * cells);
  const size_t wanted = kCudaStepBytes / (domain.ranks_per_gpu * blocks * std::min(cells, domain.ranks));
  const size_t sweep = reduces(collective.kind) ? kCudaWorkerThreads * 16 : kWarpBytes;
  const size_t bytes = std::min(room, std::max<size_t>((wanted + sweep / 2) / sweep, 1) * sweep);
  return bytes / kCudaShareGranule * kCudaShareGranule;
}

// With a root, most ranks lack one of the buffers. Other operators than sums are rare, and would multiply the
// kernels' size.
bool can_skip_staging(const Collective& collective) {
  const ReduceOp op = collective.op;
  return !collective.precision.widens && (!has_root(collective.kind) || collective.kind == gather) &&
         (op == ReduceOp::sum || op == ReduceOp::average || op == ReduceOp::scaled_sum);
}

Slices zero_copy_slices(const DomainModel& domain, const Collective& collective, int most_blocks) {
  if (!can_skip_staging(collective)) return {};
  const size_t part = part_bytes_of(collective, domain.ranks);
  const int blocks = std::min(
      blocks_for(part, reduces(collective.kind) ? kLeastZeroCopySlice : kLeastSlice, domain), most_blocks);
  return cut(part, reduces(collective.kind) ? kZeroCopySlice : longest_slice(domain, collective, blocks),
             blocks);
}

double hop_us(const DomainModel& domain) { return kPacketUs + domain.peer_load_us; }

std::optional<KernelPlan> plan_pipeline(const DomainModel& domain, const Collective& collective) {
  if (collective.count == 0) return std::nullopt;
  const CollectiveKind kind = collective.kind;
  const size_t part = part_bytes_of(collective, domain.ranks);
  const size_t least_staging =
      kCudaSlots * cells_of(collective, domain.ranks) * kCudaShareGranule;  // of a block
  const int most =
      std::min(blocks_for(part, kLeastSlice, domain), static_cast<int>(kCudaStagingBytes / least_staging));
  const Slices staged = cut(part, longest_slice(domain, collective, most), most);

  const double link_bytes = least_link_bytes(collective, domain.ranks);
  const auto in_flight =
      static_cast<double>(std::min(kCudaWorkerThreads / 32 * std::min<size_t>(staged.bytes, kWarpBytes),
                                   size_t{staged.bytes} * domain.ranks));
  // Stores are not waited for, so the links' latency only slows those calls that collect from peers.
  const bool pulls = is_split(kind) || kind == all_gather;
  const double load_us = std::max(pulls ? domain.peer_load_us : 0, kPacketUs);
  const double block_rate = std::min(kPipelineBlockGbytePerS, in_flight * 1e-3 / load_us);
  // A thread of a fold loads from kCudaFoldGroup ranks at a time, so a large domain slows every step.
  const size_t further_loads =
      reduces(kind) ? (domain.ranks - 1) / kCudaFoldGroup * divide_up(staged.count, staged.blocks) : 0;
  const int barriers = kind == all_reduce || kind == reduce ? 2 : 1;
  const double barrier_us = kFenceUs + domain.peer_load_us + hop_us(domain);
  return KernelPlan{
      .kernel = Kernel::pipeline,
      .predicted_us = kLaunchUs + hop_us(domain) + kStageUs + barriers * (barrier_us + kStageUs) +
                      static_cast<double>(further_loads) * kPacketUs +
                      transfer_time_us(link_bytes, std::min(domain.gbyte_per_s, staged.blocks * block_rate)),
      .blocks = staged.blocks,
      .part_bytes = part,
      .staged = staged,
      .zero_copy = zero_copy_slices(domain, collective, staged.blocks),
      .link_bytes = link_bytes};
}

std::optional<KernelPlan> plan_packets(Kernel kernel, const DomainModel& domain,
                                       const Collective& collective) {
  const int ranks = domain.ranks;
  const int shots = kernel == Kernel::two_shot_packet ? 2 : 1;
  if ((shots == 2 && collective.kind != all_reduce) || (collective.precision.widens && collective.count > 0))
    return std::nullopt;
  const size_t words = divide_up(collective.bytes(), kCudaPacketPayload * (shots == 2 ? ranks : 1));
  if (words > kCudaPacketBytes / kCudaPacketPayload / ranks) return std::nullopt;
  if (words > 0 && ranks > kCudaBlockThreads) return std::nullopt;  // a block needs a thread for each peer

  const int tile_shift = tile_shift_for(words, ranks);
  const int blocks = blocks_for(words, size_t{1} << tile_shift, domain);
  // Half of each packet is flags.
  const double link_bytes = 2.0 * static_cast<double>(words * kCudaPacketPayload) * (ranks - 1) * shots;
  const bool tries_zero_copy =
      collective.whole_bytes(ranks) >= kZeroCopyFrom && has_short_zero_copy(collective);
  const double rate = std::min(domain.gbyte_per_s, domain.max_blocks * kPacketBlockGbytePerS);
  return KernelPlan{.kernel = kernel,
                    .predicted_us = kLaunchUs + hop_us(domain) * shots + transfer_time_us(link_bytes, rate),
                    .blocks = blocks,
                    .words = static_cast<int>(words),
                    .tile_shift = tile_shift,
                    .part_bytes = words > 0 ? part_bytes_of(collective, ranks) : 0,
                    .zero_copy = tries_zero_copy ? zero_copy_slices(domain, collective, blocks) : Slices{},
                    .link_bytes = link_bytes};
}

}  // namespace

std::optional<KernelPlan> plan_gpu_kernel(Kernel kernel, const DomainModel& domain,
                                          const Collective& collective) {
  const std::optional<KernelPlan> plan = kernel == Kernel::pipeline
                                             ? plan_pipeline(domain, collective)
                                             : plan_packets(kernel, domain, collective);
  if (!plan || collective.norm_hidden() == 0 || collective.count == 0) return plan;
  const std::optional<KernelPlan> fused = fuse_norm(*plan, domain, collective);
  return fused || kernel != Kernel::pipeline ? fused : plan;
}

KernelPlan plan_meeting(int ranks) { return {.tile_shift = tile_shift_for(0, ranks)}; }

// A header takes 8 threads for each rank, so a block has at least those where it can.
int tile_shift_for(size_t words, int ranks) {
  const size_t most = std::bit_floor(std::max<size_t>(kCudaBlockThreads / ranks, 1));
  return std::countr_zero(std::min(std::bit_ceil(std::max<size_t>(words, 8)), most));
}

// Few enough for the room to spare to stay below a third of the staging.
int uneven_blocks(const DomainModel& domain) {
  return std::min(domain.max_blocks, static_cast<int>(kCudaStagingBytes / 3 / kCudaSlots /
                                                      (2 * kCudaUnevenGranule * domain.ranks)));
}

uint32_t uneven_slot_bytes(const DomainModel& domain) {
  const int blocks = uneven_blocks(domain);
  const size_t room = kCudaStagingBytes / kCudaSlots / blocks - 2 * kCudaUnevenGranule * domain.ranks;
  const size_t wanted = std::max(kCudaStepBytes / (domain.ranks_per_gpu * blocks), kWarpBytes);
  return static_cast<uint32_t>(std::min(room, wanted) / kCudaUnevenGranule * kCudaUnevenGranule);
}

// Hopper's and Blackwell's are from public nvbandwidth logs of H100 and GB300. The others are estimates.
double peer_load_us(LinkKind link, int compute_capability) {
  if (link == LinkKind::same_gpu) return 0;
  if (link == LinkKind::pcie) return 2;
  return compute_capability >= 100 ? 1.71 : compute_capability >= 90 ? 0.83 : 1;
}

int blocks_for_links(const DomainModel& domain) {
  const double in_flight = domain.gbyte_per_s * domain.peer_load_us * 1e3;
  return static_cast<int>(
      std::bit_ceil(std::max(32U, static_cast<unsigned>(std::ceil(in_flight / kLeastInFlight)))));
}

}  // namespace weft
