// A large all-reduce, slice by slice. A rank puts each peer's share into a cell of its own. That peer folds
// it, and returns the result in the same cell. The rank takes it out as it puts a later share in. So a line
// only ever goes back and forth between two cores, which is quicker than one that all cores read.
//
// If all ranks use shared buffers, the call is zero-copy: each folds from all inputs into all outputs.
#pragma once

#include "runtime/host/kernels/sliced_call.h"

namespace weft::host {

class TwoShot final : public SlicedCall {
 public:
  TwoShot(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape);

 private:
  Progress advance_slices() override;
  Progress advance_staged();
  Progress advance_zero_copy();
  bool turn_cells();
  bool fold_cells();
  bool fold_buffers();

  size_t turns_ = 0;  // one fills the cells with a slice, and takes out what came kCellSets before
  size_t folded_ = 0;
};

}  // namespace weft::host
