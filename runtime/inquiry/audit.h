#pragma once

#include <deque>
#include <optional>
#include <string>

#include "runtime/call_id.h"
#include "runtime/inquiry/call_log.h"
#include "support/deadline.h"

namespace weft {

// What a rank that has seen part of a mismatch waits for the audit's fuller verdict.
inline constexpr Seconds kTimeForAudit{2};

// NCCL carries no signatures, and ranks whose sizes send them to different back ends never meet. So each rank
// streams its CUDA calls, and its replays, to the next one, which compares them with its own.
class Audit {
 public:
  struct Batch {
    uint64_t first = 0;
    std::string calls;
  };

  Audit(const CallLog& log, Channel channel) : log_(log), channel_(channel) {}

  Channel channel() const { return channel_; }

  // Empty if there is nothing new.
  Batch next_batch(size_t most_bytes);
  void receive(const Batch& batch);
  // The previous rank's first call that differs from this rank's.
  std::optional<CallId> find_difference();

 private:
  const CallLog& log_;
  Channel channel_;
  uint64_t sent_ = 0;
  std::deque<CallId> ahead_;  // its calls that this rank has not made yet
};

}  // namespace weft
