// A large broadcast, slice by slice: the root copies a slice into its ring, and every other rank copies it
// from there to its buffer.
//
// If all ranks use shared buffers, the call is zero-copy: they read the root's in place of the ring.
#pragma once

#include <cstdint>

#include "runtime/host/kernels/sliced_call.h"

namespace weft::host {

class Broadcast final : public SlicedCall {
 public:
  Broadcast(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape);

 private:
  Progress advance_slices() override;
  bool publish();
  bool collect();
  std::byte* slot(size_t slice) const;

  int root_;
  uint64_t first_slot_;  // the ring's count when this call began
  size_t published_ = 0;
  size_t consumed_ = 0;
};

}  // namespace weft::host
