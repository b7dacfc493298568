#include "collectives/kernel_plan.h"

#include <algorithm>
#include <bit>

#include "collectives/kernel_limits.h"
#include "support/units.h"

namespace weft {
namespace {

// Fitted on 2 to 16 cores of an Emerald Rapids Xeon. Larger slices fall out of L2, and smaller ones need more
// flags.
constexpr size_t kHostSlice = 256 * kKiB;
constexpr size_t kHostCopyShare = 64 * kKiB;
constexpr size_t kHostStreamingFrom = 2 * kMiB;
constexpr double kCoreGbytePerS =
    5;  // that a core writes to lines which others have read; it reads twice that
constexpr double kOneShotStall = 1.05;  // nothing overlaps its copies

// Fitted on an H100, but for kLinkUs, which is an estimate.
constexpr size_t kCudaLeastShare = 4 * kKiB;
constexpr size_t kCudaStep = 7680 * kKiB;  // that a GPU stages at a time: still in L2 two steps later
// A zero-copy fold reads each byte once, so its steps only bound how long it goes on writing to a peer that
// has failed. Copies keep short steps: then one rank's read leaves the line in L2 for the next.
constexpr size_t kCudaZeroCopyShare = 512 * kKiB;
constexpr double kLaunchUs = 2.8;
constexpr double kPacketUs = 0.7;   // a packet's way to a peer on the same GPU
constexpr double kLinkUs = 1.5;     // more, to another GPU
constexpr double kLayoutUs = 3.5;   // before a pipeline's first step
constexpr double kBarrierUs = 4.0;  // a fence, then a flag's way

// What a rank reads from its peers in one exchange, if every byte moves only as far as it must.
double least_bytes(const Collective& collective, int ranks) {
  const auto bytes = static_cast<double>(collective.bytes());
  if (collective.kind == CollectiveKind::broadcast) return bytes;
  return bytes * (ranks - 1) / (collective.kind == CollectiveKind::all_reduce ? ranks : 1);
}

// In one shot, an all-reduce reads every peer's whole input.
double one_shot_bytes(const Collective& collective, int ranks) {
  return least_bytes(collective, ranks) * (collective.kind == CollectiveKind::all_reduce ? ranks : 1);
}

int exchanges(const Collective& collective) { return collective.kind == CollectiveKind::all_reduce ? 2 : 1; }

double transfer_us(double bytes, const DomainModel& domain) { return bytes / (domain.gbyte_per_s * 1e3); }

std::optional<KernelPlan> plan_on_host(Kernel kernel, const DomainModel& domain,
                                       const Collective& collective) {
  const int ranks = domain.ranks;
  const double meeting_us = 0.6 + 0.045 * ranks;
  const auto moving_us = [&](double written, double read) {
    return (written + read / 2) * 1e-3 / std::min(domain.gbyte_per_s, kCoreGbytePerS);
  };
  const auto input = static_cast<double>(collective.input_bytes(ranks));
  if (kernel == Kernel::one_shot) {
    if (input > kHostOneShotBytes) return std::nullopt;
    return KernelPlan{
        .kernel = kernel,
        .predicted_us = meeting_us + kOneShotStall * moving_us(input, one_shot_bytes(collective, ranks))};
  }
  if (kernel != Kernel::pipeline || collective.count == 0) return std::nullopt;

  const bool folds = reduces(collective.kind);
  const size_t share = folds ? kHostSlice / ranks / kHostShareGranule * kHostShareGranule : kHostCopyShare;
  const double us_per_peer = exchanges(collective) == 2 ? 0.15 : folds ? 0.06 : 0.025;
  const double least = least_bytes(collective, ranks);
  return KernelPlan{.kernel = kernel,
                    .max_share = std::clamp(share, kHostShareGranule, kHostShareBytes),
                    .stream_output = collective.output_bytes(ranks) >= kHostStreamingFrom,
                    .predicted_us = meeting_us + us_per_peer * ranks +
                                    moving_us(folds ? least : input, least * exchanges(collective))};
}

int blocks_for(size_t work, size_t work_per_block, const DomainModel& domain) {
  return static_cast<int>(std::clamp<size_t>(divide_up(work, work_per_block), 1, domain.max_blocks));
}

// A header takes 8 threads for each rank, so a block has at least those where it can.
int tile_shift_for(size_t words, int ranks) {
  const size_t most = std::bit_floor(std::max<size_t>(kCudaBlockThreads / ranks, 1));
  return std::countr_zero(std::min(std::bit_ceil(std::max<size_t>(words, 8)), most));
}

size_t pipeline_share(const DomainModel& domain, CollectiveKind kind, int blocks) {
  const int shares = contributes_shares(kind) ? domain.ranks : 1;
  const size_t room = kCudaStagingBytes / (kCudaSlots * blocks * (shares + 1));
  // With no results to collect, longer steps are up to 15% faster.
  const size_t step = kind == CollectiveKind::reduce_scatter ? 2 * kCudaStep : kCudaStep;
  const size_t wanted = step / (domain.ranks_per_gpu * blocks * shares);
  const size_t sweep = kCudaWorkerThreads * 16;  // what a block folds at once
  return std::min(room, std::max<size_t>((wanted + sweep / 2) / sweep, 1) * sweep);
}

std::optional<KernelPlan> plan_on_gpu(Kernel kernel, const DomainModel& domain,
                                      const Collective& collective) {
  const int ranks = domain.ranks;
  const bool all_reduce = collective.kind == CollectiveKind::all_reduce;
  const size_t owned = all_reduce || collective.kind == CollectiveKind::reduce
                           ? divide_up(collective.bytes(), ranks)
                           : collective.bytes();
  const double least = least_bytes(collective, ranks) * exchanges(collective);
  const double packet_us = kPacketUs + (ranks > domain.ranks_per_gpu ? kLinkUs : 0);

  if (kernel == Kernel::pipeline) {
    if (collective.count == 0) return std::nullopt;
    const size_t least_staging = kCudaSlots * (ranks + 1) * kCudaShareGranule;  // of a block
    const int most = std::min(blocks_for(owned, kCudaLeastShare, domain),
                              static_cast<int>(kCudaStagingBytes / least_staging));
    const size_t share =
        pipeline_share(domain, collective.kind, most) / kCudaShareGranule * kCudaShareGranule;
    const Slicing staged(collective, ranks, share, kCudaShareGranule, most);
    const int blocks = static_cast<int>(std::min<size_t>(most, staged.slices()));
    return KernelPlan{.kernel = kernel,
                      .max_share = share,
                      .predicted_us = kLaunchUs + packet_us + kLayoutUs + kBarrierUs * exchanges(collective) +
                                      transfer_us(least, domain),
                      .blocks = blocks,
                      .staged = staged,
                      .zero_copy = reduces(collective.kind) ? Slicing(collective, ranks, kCudaZeroCopyShare,
                                                                      kCudaShareGranule, blocks)
                                                            : staged};
  }

  const bool two_shot = kernel == Kernel::two_shot_packet;
  const size_t words = divide_up(two_shot ? owned : collective.bytes(), kCudaPacketPayload);
  if ((two_shot && !all_reduce) || words > kCudaPacketBytes / kCudaPacketPayload / ranks) return std::nullopt;
  if (words > 0 && ranks > kCudaBlockThreads) return std::nullopt;  // a block needs a thread for each peer
  // Half of each packet is flags.
  const double moved = 2 * (two_shot ? least : one_shot_bytes(collective, ranks));
  const int tile_shift = tile_shift_for(words, ranks);
  return KernelPlan{.kernel = kernel,
                    .predicted_us = kLaunchUs + packet_us * (two_shot ? 2 : 1) + transfer_us(moved, domain),
                    .blocks = blocks_for(words, size_t{1} << tile_shift, domain),
                    .words = static_cast<int>(words),
                    .tile_shift = tile_shift};
}

}  // namespace

std::string_view name_of(Kernel kernel, CollectiveKind kind) {
  if (kernel == Kernel::one_shot) return "one-shot";
  if (kernel == Kernel::two_shot_packet) return "two-shot-packet";
  return kind == CollectiveKind::all_reduce ? "two-shot" : "pipeline";
}

KernelPlan plan_meeting(int ranks) { return {.tile_shift = tile_shift_for(0, ranks)}; }

std::optional<KernelPlan> plan_kernel(Kernel kernel, const DomainModel& domain,
                                      const Collective& collective) {
  return domain.memory == MemoryKind::host ? plan_on_host(kernel, domain, collective)
                                           : plan_on_gpu(kernel, domain, collective);
}

}  // namespace weft
