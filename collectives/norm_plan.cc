#include "collectives/norm_plan.h"

#include <algorithm>

#include "collectives/kernel_limits.h"
#include "support/units.h"

namespace weft {
namespace {

constexpr size_t kWarpsOfABlock = kCudaBlockThreads / 32;
constexpr size_t kLeastWarps = 4;  // that a block is worth
// A warp takes this many pieces at a time, and each further time costs about this much on an H100.
constexpr size_t kBatch = 4;
constexpr double kFurtherBatchUs = 10;

std::optional<KernelPlan> with_packets(KernelPlan plan, const DomainModel& domain,
                                       const Collective& collective) {
  const size_t hidden = collective.norm_hidden();
  const size_t of_a_row = divide_up(hidden, kNormPacketPiece);
  const size_t pieces = collective.count / hidden * of_a_row;
  const size_t received = round_up(pieces, domain.ranks);
  // A piece's squares take one more packet.
  const size_t piece_bytes = kNormPacketPiece * size_of(collective.type) + kCudaPacketPayload;
  if (of_a_row > kMostNormPieces || received * piece_bytes > kCudaPacketBytes) return std::nullopt;
  plan.norm_run = static_cast<int>(divide_up(pieces, domain.max_blocks * kWarpsOfABlock));
  plan.predicted_us += kFurtherBatchUs * static_cast<double>(divide_up(plan.norm_run, kBatch) - 1);
  const size_t warps = divide_up(pieces, plan.norm_run);
  plan.blocks = static_cast<int>(std::min<size_t>(divide_up(warps, kLeastWarps), domain.max_blocks));
  plan.norm_warps = static_cast<int>(std::max(divide_up(warps, plan.blocks), kLeastWarps));
  return plan;
}

std::optional<KernelPlan> with_slices(KernelPlan plan, const DomainModel& domain,
                                      const Collective& collective) {
  const size_t ranks = domain.ranks;
  const size_t tokens = collective.count / collective.norm_hidden();
  const size_t of_a_row = divide_up(collective.bytes() / tokens, kNormPipelinePieceBytes);
  // The pieces that a cell can hold, if there is one block.
  const size_t room = kCudaStagingBytes / (kCudaSlots * (ranks + 1) * kNormPipelinePieceBytes);
  const size_t blocks =
      std::min({static_cast<size_t>(domain.max_blocks), tokens, room / divide_up(of_a_row, ranks)});
  if (blocks == 0 || of_a_row > kMostNormPieces) return std::nullopt;
  const size_t fitting = std::min<size_t>(room / blocks * ranks, kMostNormPieces) / of_a_row;
  const size_t wanted =
      divide_up(kCudaStepBytes, domain.ranks_per_gpu * blocks * of_a_row * kNormPipelinePieceBytes);
  const size_t rows = divide_up(tokens, divide_up(tokens, std::min(wanted, fitting) * blocks) * blocks);
  const size_t slices = divide_up(tokens, rows);
  plan.norm_run = static_cast<int>(rows);
  plan.norm_warps = kWarpsOfABlock;
  plan.blocks = static_cast<int>(std::min(blocks, slices));
  plan.staged = {plan.blocks, static_cast<int>(slices),
                 static_cast<uint32_t>(divide_up(rows * of_a_row, ranks) * kNormPipelinePieceBytes)};
  return plan;
}

}  // namespace

std::optional<KernelPlan> fuse_norm(KernelPlan plan, const DomainModel& domain,
                                    const Collective& collective) {
  // On an H100 one shot was no faster than two even for one row, as a warp must then serve every peer.
  if (plan.kernel == Kernel::one_shot) return std::nullopt;
  plan.zero_copy = {};
  return plan.kernel == Kernel::pipeline ? with_slices(plan, domain, collective)
                                         : with_packets(plan, domain, collective);
}

}  // namespace weft
