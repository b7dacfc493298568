#pragma once

#include <cstdint>

#include "collectives/slicing.h"
#include "runtime/host/offers.h"

namespace weft::host {

// Large calls in one shot, slice by slice, through two stages that overlap:
//
//              reduce-scatter                                all-gather, broadcast
//   publish    copy the shares that peers own into my ring   copy my share into my ring
//   consume    fold my share into the output                 copy every owner's share to the output
//
// If all ranks use shared buffers, the call is direct: peers read those in place of the rings.
class Pipeline {
 public:
  Pipeline(SharedTeam& team, const Call& call, const CallPlacement& placement, PipelineShape shape);

  Progress advance();

  // Whether the result came from the peers' own buffers.
  bool direct() const { return direct_; }

 private:
  void agree_on_buffers();
  bool publish();
  bool fold();
  bool collect();

  std::byte* slot(int rank, size_t slice, int owner) const;
  const std::byte* source(int rank, size_t slice, int owner) const;

  SharedTeam& team_;
  Call call_;
  Offers offers_;
  Slicing slicing_;
  bool stream_output_;
  bool folds_;
  Ring& ring_;
  uint64_t first_slot_;  // the ring's count when this call began

  bool met_ = false;
  bool direct_ = false;
  size_t published_ = 0;
  size_t consumed_ = 0;
  int owners_collected_ = 0;  // of the slice being collected
};

}  // namespace weft::host
