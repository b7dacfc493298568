// A large broadcast or all-gather, slice by slice, through two stages that overlap: an owner copies its share
// into its ring, and every other rank copies it from there to its output.
//
// If all ranks use shared buffers, the call is zero-copy: peers read those in place of the rings.
#pragma once

#include <cstdint>

#include "runtime/host/sliced_call.h"

namespace weft::host {

class Pipeline final : public SlicedCall {
 public:
  Pipeline(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape);

 private:
  Progress advance_slices() override;
  void publish_in_place();
  bool publish();
  bool collect();

  std::byte* slot(int owner, size_t slice) const;
  const std::byte* source(int owner, size_t slice) const;

  uint64_t first_slot_;  // the ring's count when this call began

  size_t published_ = 0;
  size_t consumed_ = 0;
  int owners_collected_ = 0;  // of the slice being collected
};

}  // namespace weft::host
