#include "runtime/host/kernels/two_shot.h"

#include "runtime/host/simd/copy.h"

namespace weft::host {

TwoShot::TwoShot(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape)
    : SlicedCall(team, call, placement, shape, team.filled_cells) {
  announce(is_staged_anyway() && turn_cells() ? 1 : 0);
}

Progress TwoShot::advance_slices() { return zero_copy() ? advance_zero_copy() : advance_staged(); }

Progress TwoShot::advance_staged() {
  bool moved = turn_cells();
  moved |= fold_cells();
  if (turns_ < slicing_.slices() + kCellSets) return moved ? Progress::moved : Progress::stalled;
  if (stream_output_) finish_streaming();
  return Progress::done;
}

// A rank publishes once, when it has done with the peers' buffers.
Progress TwoShot::advance_zero_copy() {
  if (folded_ < slicing_.slices()) {
    if (!fold_buffers()) return Progress::stalled;
    if (folded_ == slicing_.slices()) team_.folded_cells.publish();
    return Progress::moved;
  }
  if (!team_.folded_cells.all_have_next()) return Progress::stalled;
  team_.folded_cells.skip();
  return Progress::done;
}

bool TwoShot::turn_cells() {
  if (turns_ >= slicing_.slices()) turns_ = std::max(turns_, kCellSets);
  const bool fills = turns_ < slicing_.slices();
  const bool empties = turns_ >= kCellSets;
  if (empties && !team_.folded_cells.all_have_next()) return false;

  const int me = team_.rank();
  const auto turn_of = [&](int owner) -> CellTurn {
    const ByteRange result = empties ? slicing_.share(turns_ - kCellSets, owner) : ByteRange{};
    const ByteRange next = fills ? slicing_.share(turns_, owner) : ByteRange{};
    return {cell(me, turns_, owner),
            {call_.out + result.offset, result.bytes},
            {call_.in + next.offset, next.bytes}};
  };
  // In place, the output's lines have just been read.
  empty_and_fill(team_.turns(turn_of), stream_output_ && call_.in != call_.out);
  if (empties) team_.folded_cells.skip();
  if (fills) team_.filled_cells.publish();
  ++turns_;
  return true;
}

bool TwoShot::fold_cells() {
  if (folded_ == slicing_.slices() || !team_.filled_cells.all_have_next()) return false;
  const int me = team_.rank();
  const ByteRange share = slicing_.share(folded_, me);
  team_.fold_to_each(
      share.bytes,
      [&](int rank) -> Route {
        if (rank == me) return {call_.in + share.offset, call_.out + share.offset};
        return {cell(rank, folded_, me), cell(rank, folded_, me)};
      },
      stream_output_);
  team_.filled_cells.skip();
  team_.folded_cells.publish();
  ++folded_;
  return true;
}

bool TwoShot::fold_buffers() {
  const OutputClaim claim(team_);
  if (!claim.holds()) return false;
  const ByteRange share = slicing_.share(folded_++, team_.rank());
  team_.fold_to_each(
      share.bytes,
      [&](int rank) -> Route { return {input_of(rank) + share.offset, output_of(rank) + share.offset}; },
      stream_output_);
  if (stream_output_) finish_streaming();
  return true;
}

}  // namespace weft::host
