#include "runtime/cuda/backends/peer/kernel_arguments.h"

#include <algorithm>

#include "collectives/gpu_kernel_plan.h"
#include "support/units.h"

namespace weft::cuda {
namespace {

using enum CollectiveKind;

constexpr size_t kLongFoldBytes = 32 * kMiB;
constexpr size_t kMostPrefetched = kMiB;

// Of that part of the call's longer buffer. The last ones may be short or empty.
size_t bytes_of_part(const KernelPlan& plan, size_t whole_bytes, int part) {
  return std::min(plan.part_bytes, whole_bytes - std::min(whole_bytes, part * plan.part_bytes));
}

Overlap overlap_for(const Slices& slices, size_t whole_bytes) {
  if (whole_bytes > kLongFoldBytes) return Overlap::never;
  const bool is_one_sweep = slices.bytes <= kCudaBlockThreads * 16 && slices.count <= slices.blocks;
  return is_one_sweep ? Overlap::at_the_end : Overlap::from_the_start;
}

ZeroCopyArguments zero_copy_arguments(const KernelPlan& plan, const TeamView& team, const Call& call,
                                      const CallPlacement& placement) {
  const Collective& collective = call.collective;
  const BufferMatch buffers = placement.match(collective.kind);
  if (buffers.in_buffer == 0) return {};
  const size_t whole_bytes = collective.whole_bytes(team.ranks);
  const size_t in_bytes = collective.input_bytes(team.ranks);
  const bool reads_one_part = collective.kind == all_reduce || input_has_parts(collective.kind);
  ZeroCopyArguments arguments{
      .buffers = buffers,
      .in_parts = placement.in.bases,
      .out_parts = buffers.out_buffer != 0 ? placement.out.bases : nullptr,
      .slices = plan.zero_copy,
      .offset = reads_one_part ? team.rank * plan.part_bytes : 0,
      .bytes = bytes_of_part(plan, whole_bytes, team.rank),
      .is_long = whole_bytes > kLongFoldBytes,
      .prefetched_bytes = in_bytes <= kMostPrefetched ? static_cast<int>(in_bytes) : 0,
      .overlaps = overlap_for(plan.zero_copy, whole_bytes)};
  if (!collective.has_output(team.rank)) arguments.slices.count = 0;
  return arguments;
}

//                    contributes               folds    collects
//   all-reduce       a part to each owner      yes      the owners' results
//   reduce           the same                  yes      the same, at the root
//   reduce-scatter   the same                  yes
//   all-to-all       the same                           the contributions
//   scatter          the same, at the root              the root's contribution
//   broadcast        the same, at the root              what each owner has been given
//   gather           its input to the root              the contributions, at the root
//   all-gather       its input to itself                what each owner has been given
class Stages {
 public:
  Stages(const KernelPlan& plan, const TeamView& team, const Call& call)
      : plan_(plan),
        call_(call),
        kind_(call.collective.kind),
        rank_(team.rank),
        ranks_(team.ranks),
        root_(call.collective.root),
        owners_(owners_of(kind_, ranks_)),
        first_owner_(owners_ < ranks_ ? wrap(root_ + 1, ranks_) : 0),
        own_part_(wrap(rank_ + ranks_ - first_owner_, ranks_)),
        own_offset_(own_part_ * plan.part_bytes),
        whole_bytes_(call.collective.whole_bytes(ranks_)) {}

  StagedCopies contribute() const {
    auto* const in = const_cast<std::byte*>(call_.in);
    if (kind_ == all_gather) return with_one_peer(in, rank_, 0);
    if (kind_ == gather) return rank_ == root_ ? StagedCopies{} : with_one_peer(in, root_, rank_);
    const bool is_from_root = kind_ == scatter || kind_ == broadcast;
    if (is_from_root && rank_ != root_) return {};
    return with_owners(in, is_from_root ? 0 : rank_, in + own_offset_);
  }

  StagedFold fold() const {
    if (!reduces(kind_)) return {};
    std::byte* const out = kind_ == reduce ? nullptr : kind_ == all_reduce ? own_result() : call_.out;
    return {.own = call_.in + own_offset_,
            .bytes = own_part_ < owners_ ? bytes_of_part(plan_, whole_bytes_, own_part_) : 0,
            .out = out,
            .is_collected = kind_ != reduce_scatter,
            .is_aligned = is_aligned(call_.in + own_offset_, 16) && is_aligned(out, 16)};
  }

  StagedCopies collect() const {
    if (kind_ == reduce_scatter || !call_.collective.has_output(rank_)) return {};
    if (kind_ == broadcast) return rank_ == root_ ? StagedCopies{} : with_owners(call_.out, 0, nullptr);
    if (reduces(kind_)) return with_owners(call_.out, ranks_, own_result());
    if (kind_ == all_gather) return with_owners(call_.out, 0, call_.in);
    if (kind_ == scatter) {
      StagedCopies copies = with_one_peer(call_.out, rank_, 0);
      if (rank_ == root_) copies.own = call_.in + own_offset_;
      return copies;
    }
    StagedCopies copies =
        with_owners(call_.out, StagedCopies::kPeersCell, kind_ == gather ? call_.in : call_.in + own_offset_);
    copies.is_local = true;
    return copies;
  }

 private:
  std::byte* own_result() const { return call_.out + own_offset_ * widening_of(call_.collective); }

  StagedCopies with_one_peer(std::byte* buffer, int peer, int cell) const {
    return {.buffer = buffer, .bytes = plan_.part_bytes, .parts = 1, .first_peer = peer, .cell = cell};
  }

  StagedCopies with_owners(std::byte* buffer, int cell, const std::byte* own) const {
    return {.buffer = buffer,
            .bytes = whole_bytes_,
            .parts = owners_,
            .first_peer = first_owner_,
            .first_part = (own_part_ + 1) % owners_,
            .cell = cell,
            .own = own};
  }

  const KernelPlan& plan_;
  const Call& call_;
  CollectiveKind kind_;
  int rank_;
  int ranks_;
  int root_;
  int owners_;
  int first_owner_;
  int own_part_;  // past the last for a root that owns none
  size_t own_offset_;
  size_t whole_bytes_;
};

}  // namespace

PacketArguments packet_arguments(const KernelPlan& plan, const TeamView& team, const Call& call,
                                 const CallPlacement& placement) {
  const CollectiveKind kind = call.collective.kind;
  const int root = call.collective.root;
  const bool two_shot = plan.kernel == Kernel::two_shot_packet;
  const int bytes = plan.words > 0 ? static_cast<int>(call.collective.bytes()) : 0;
  const int share = plan.words * int{kCudaPacketPayload};
  const auto parts = [&](bool one_for_each_rank) {
    if (two_shot) return PacketParts{share, share, bytes};
    return one_for_each_rank ? PacketParts{bytes, bytes, bytes * team.ranks} : PacketParts{0, bytes, bytes};
  };
  return {.team = team,
          .call = call,
          .in = parts(input_has_parts(kind)),
          .out = parts(output_has_parts(kind)),
          .words = plan.words,
          .tile_shift = plan.tile_shift,
          .sender = kind == broadcast || kind == scatter ? root : kEveryRank,
          .receiver = kind == reduce || kind == gather ? root : kEveryRank,
          .two_shot = two_shot,
          .zero_copy = zero_copy_arguments(plan, team, call, placement)};
}

PipelineArguments pipeline_arguments(const KernelPlan& plan, const TeamView& team, const Call& call,
                                     const CallPlacement& placement) {
  const Stages stages(plan, team, call);
  return {.team = team,
          .call = call,
          .zero_copy = zero_copy_arguments(plan, team, call, placement),
          .part_bytes = plan.part_bytes,
          .slices = plan.staged,
          .cells = cells_of(call.collective, team.ranks),
          .contribute = stages.contribute(),
          .fold = stages.fold(),
          .collect = stages.collect()};
}

UnevenArguments uneven_arguments(const TransferPlan& plan, const TeamView& team, const Collective& signature,
                                 std::span<const Transfer> parts, int& blocks) {
  UnevenArguments arguments{.team = team,
                            .signature = signature,
                            .packets_below = plan.packets_below,
                            .staged_below = plan.kernels_below,
                            .slot_bytes = plan.slot_bytes,
                            .blocks = plan.blocks};
  size_t words = 1;
  for (const Transfer& part : parts) {
    UnevenArguments::Peer& peer = arguments.peers[part.peer()];
    if (part.sends()) peer.in = part.buffer;
    if (!part.sends()) peer.out = part.buffer;
    (part.sends() ? peer.in_bytes : peer.out_bytes) = part.bytes();
    if (part.bytes() < plan.packets_below)
      words = std::max(words, divide_up(part.bytes(), kCudaPacketPayload));
    if (arguments.is_staged(part.bytes())) arguments.staged_bytes = 1;
  }
  size_t staged = 0;
  for (UnevenArguments::Peer& peer : std::span(arguments.peers).first(team.ranks)) {
    if (signature.kind == all_gather_v) staged = 0;  // it is the same part for all
    peer.staged_before = staged;
    if (arguments.is_staged(peer.in_bytes)) staged += peer.in_bytes;
    arguments.staged_bytes = std::max(arguments.staged_bytes, staged);
  }
  arguments.tile_shift = tile_shift_for(arguments.staged_bytes > 0 ? kCudaBlockThreads : words, team.ranks);
  blocks = arguments.staged_bytes > 0
               ? plan.blocks
               : static_cast<int>(
                     std::min<size_t>(divide_up(words, size_t{1} << arguments.tile_shift), plan.blocks));
  return arguments;
}

}  // namespace weft::cuda
