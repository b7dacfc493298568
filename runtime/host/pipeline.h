// Large calls in one shot, slice by slice, through two stages that overlap:
//
//              reduce-scatter                                all-gather, broadcast
//   publish    copy the shares that peers own into my ring   copy my share into my ring
//   consume    fold my share into the output                 copy every owner's share to the output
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
  bool fold();
  bool collect();

  std::byte* slot(int rank, size_t slice, int owner) const;
  const std::byte* source(int rank, size_t slice, int owner) const;

  bool folds_;
  uint64_t first_slot_;  // the ring's count when this call began

  size_t published_ = 0;
  size_t consumed_ = 0;
  int owners_collected_ = 0;  // of the slice being collected
};

}  // namespace weft::host
