#include "runtime/host/kernels/pairwise.h"

#include "runtime/host/simd/copy.h"

namespace weft::host {

Pairwise::Pairwise(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape)
    : SlicedCall(team, call, placement, shape, team.filled_cells) {
  announce(is_staged_anyway() && turn_cells() ? 1 : 0);
}

Progress Pairwise::advance_slices() {
  if (zero_copy()) return advance_zero_copy();
  if (!turn_cells()) return Progress::stalled;
  if (turns_ < slicing_.slices() + lag()) return Progress::moved;
  if (stream_output_) finish_streaming();
  return Progress::done;
}

// A rank publishes once, when it has done with the peers' buffers.
Progress Pairwise::advance_zero_copy() {
  const int me = team_.rank();
  if (turns_ < slicing_.slices()) {
    if (reduces(call_.collective.kind)) {
      const std::span<std::byte> out = received(me, turns_);
      team_.fold([&](int rank) { return sent(rank, me, turns_).data(); }, out.data(), out.size());
    } else {
      for (int copied = 0, rank = me; copied < team_.size(); ++copied, rank = team_.after(rank)) {
        const std::span<std::byte> out = received(rank, turns_);
        copy_out(out.data(), sent(rank, me, turns_).data(), out.size());
      }
    }
    if (++turns_ < slicing_.slices()) return Progress::moved;
    if (stream_output_) finish_streaming();
    staging_.publish();
  }
  if (!staging_.all_have_next()) return Progress::stalled;
  staging_.skip();
  return Progress::done;
}

bool Pairwise::turn_cells() {
  if (turns_ >= kCellSets) {
    if (!staging_.all_have_next()) return false;
    staging_.skip();
    team_.swap_cells(turns_);
  }

  const int me = team_.rank();
  const Collective& collective = call_.collective;
  const bool folds =
      reduces(collective.kind) && !(collective.kind == CollectiveKind::reduce && collective.root == me);
  const bool empties = !folds && turns_ >= lag();
  if (folds && turns_ >= kCellSets) {
    fold_cells(turns_ - kCellSets);
  } else {
    const auto turn_of = [&](int peer) -> CellTurn {
      return {cell(me, turns_, peer), empties ? received(peer, turns_ - lag()) : std::span<std::byte>(),
              sent(me, peer, turns_)};
    };
    empty_and_fill(team_.turns(turn_of), stream_output_);
  }
  if (turns_ + kCellSets < slicing_.slices() + lag()) staging_.publish();
  if (empties) {
    const std::span<std::byte> own = received(me, turns_ - lag());
    copy_out(own.data(), sent(me, me, turns_ - lag()).data(), own.size());
  }
  // A single slice uses only one set of cells.
  static_assert(kCellSets == 2);
  turns_ += slicing_.slices() == 1 ? kCellSets : 1;
  return true;
}

void Pairwise::fold_cells(size_t slice) {
  const int me = team_.rank();
  const std::span<const std::byte> mine = sent(me, me, slice);
  const bool is_for_root = call_.collective.kind == CollectiveKind::reduce;
  team_.fold_and_refill(
      mine.data(),
      is_for_root ? std::span(cell(me, slice, call_.collective.root), mine.size()) : received(me, slice),
      [&](int peer) { return CellTurn{cell(me, slice, peer), {}, sent(me, peer, slice + kCellSets)}; },
      stream_output_ && !is_for_root);
}

std::span<const std::byte> Pairwise::sent(int from, int to, size_t slice) const {
  const Collective& collective = call_.collective;
  const bool is_reduce = collective.kind == CollectiveKind::reduce;
  if (!collective.has_input(from) || !(is_reduce || collective.has_output(to))) return {};
  const ByteRange range =
      is_reduce || input_has_parts(collective.kind) ? slicing_.share(slice, to) : slicing_.in_part(slice);
  return {input_of(from) + range.offset, range.bytes};
}

std::span<std::byte> Pairwise::received(int from, size_t slice) const {
  const Collective& collective = call_.collective;
  if (!collective.has_input(from) || !collective.has_output(team_.rank())) return {};
  const ByteRange range = collective.kind == CollectiveKind::reduce || output_has_parts(collective.kind)
                              ? slicing_.share(slice, from)
                              : slicing_.in_part(slice);
  return {call_.out + range.offset, range.bytes};
}

}  // namespace weft::host
