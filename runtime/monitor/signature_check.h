// NCCL carries no signatures, and ranks whose sizes send them to different back ends never meet. So each rank
// streams its CUDA calls, and its replays, to the next one, which compares them with its own.
#pragma once

#include <deque>

#include "runtime/monitor/control_message.h"

namespace weft {

// What a rank that has seen part of a mismatch waits for the checks' fuller verdict.
inline constexpr Seconds kTimeForChecks{2};

class SignatureCheck {
 public:
  SignatureCheck(const Recorder& recorder, Channel channel) : recorder_(recorder), channel_(channel) {}

  // It has no calls if there is nothing new.
  Signatures next_batch();
  void receive(const Signatures& batch);
  // The first call in which the previous rank differs from this one: this rank's, and then that rank's.
  std::optional<std::pair<CallId, CallId>> find_difference();

 private:
  const Recorder& recorder_;
  Channel channel_;
  uint64_t sent_ = 0;
  std::deque<CallId> ahead_;  // its calls that this rank has not made yet
};

}  // namespace weft
