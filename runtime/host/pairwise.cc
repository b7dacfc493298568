#include "runtime/host/pairwise.h"

#include "runtime/host/simd/copy.h"

namespace weft::host {

Pairwise::Pairwise(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape)
    : SlicedCall(team, call, placement, shape, team.filled_cells) {
  announce(is_staged_anyway() && turn_cells() ? 1 : 0);
}

Progress Pairwise::advance_slices() {
  if (zero_copy()) return advance_zero_copy();
  if (!turn_cells()) return Progress::stalled;
  if (turns_ < slicing_.slices() + kCellSets) return Progress::moved;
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
  if (turns_ >= slicing_.slices()) turns_ = std::max(turns_, kCellSets);
  const bool fills = turns_ < slicing_.slices();
  const bool empties = turns_ >= kCellSets;
  if (empties) {
    if (!staging_.all_have_next()) return false;
    staging_.skip();
    team_.swap_cells(turns_);
  }

  const int me = team_.rank();
  const bool folds = reduces(call_.collective.kind);
  if (empties && folds) {
    fold_cells(turns_ - kCellSets);
  } else {
    // Each rank starts with the next, so that they do not all read from one core.
    for (int peer = team_.after(me); peer != me; peer = team_.after(peer)) {
      empty_and_fill(team_.cell(me, turns_, peer),
                     empties ? received(peer, turns_ - kCellSets) : std::span<std::byte>(),
                     sent(me, peer, turns_), stream_output_);
    }
  }
  if (fills) staging_.publish();
  if (empties && !folds) {
    const std::span<std::byte> own = received(me, turns_ - kCellSets);
    copy_out(own.data(), sent(me, me, turns_ - kCellSets).data(), own.size());
  }
  ++turns_;
  return true;
}

void Pairwise::fold_cells(size_t slice) {
  const int me = team_.rank();
  team_.fold_and_refill(
      sent(me, me, slice).data(), received(me, slice), [&](int peer) { return team_.cell(me, slice, peer); },
      [&](int peer) { return sent(me, peer, slice + kCellSets).data(); },
      bytes_between(me, me, slice + kCellSets), stream_output_);
}

size_t Pairwise::bytes_between(int from, int to, size_t slice) const {
  const Collective& collective = call_.collective;
  return collective.has_input(from) && collective.has_output(to) ? slicing_.in_part(slice).bytes : 0;
}

std::span<const std::byte> Pairwise::sent(int from, int to, size_t slice) const {
  const size_t bytes = bytes_between(from, to, slice);
  if (bytes == 0) return {};
  const size_t part = input_has_parts(call_.collective.kind) ? to * call_.collective.bytes() : 0;
  return {input_of(from) + part + slicing_.in_part(slice).offset, bytes};
}

std::span<std::byte> Pairwise::received(int from, size_t slice) const {
  const Collective& collective = call_.collective;
  const size_t bytes = bytes_between(from, team_.rank(), slice);
  if (bytes == 0) return {};
  const size_t part = output_has_parts(collective.kind) ? from * collective.bytes() : 0;
  return {call_.out + part + slicing_.in_part(slice).offset, bytes};
}

}  // namespace weft::host
