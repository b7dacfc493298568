// Large calls in which ranks have parts for each other: all-gather, reduce-scatter, all-to-all, gather,
// scatter and reduce. A rank puts a slice of each peer's part into a cell, and then the two swap cells. Each
// takes the other's slice out as it puts a later one in. So a line carries data whichever way it travels, and
// moves half as often as in a ring that one core writes and another reads.
//
// In a reduce, the part for a rank is the share that it folds. The result goes into the root's cell, and so
// reaches the root with the next swap.
//
// If all ranks' inputs are in shared buffers, the call is zero-copy: peers read those in place of the cells.
#pragma once

#include "runtime/host/kernels/sliced_call.h"

namespace weft::host {

class Pairwise final : public SlicedCall {
 public:
  Pairwise(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape);

 private:
  Progress advance_slices() override;
  Progress advance_zero_copy();
  bool turn_cells();
  void fold_cells(size_t slice);
  // The turns from putting a slice in until the last rank has what it needs of it.
  size_t lag() const { return call_.collective.kind == CollectiveKind::reduce ? 2 * kCellSets : kCellSets; }

  // What `from` has for `to` in that slice: in its input, and in this rank's output. Empty if nothing.
  std::span<const std::byte> sent(int from, int to, size_t slice) const;
  std::span<std::byte> received(int from, size_t slice) const;

  size_t turns_ = 0;  // one fills the cells with a slice, and takes out what came kCellSets before
};

}  // namespace weft::host
