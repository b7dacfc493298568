// The running time that one wait may take. Long before it runs out, the wait is due a warning. A system
// call's own time limit also counts suspensions, so after one has passed, ask expired().
#pragma once

#include "support/running_time.h"

namespace weft {

// Counts as no limit. Much more would overflow the clock's nanoseconds, and a wait would end at once.
inline constexpr Seconds kLongestTimeout{1e9};

class Deadline {
 public:
  explicit Deadline(Seconds limit) : limit_(limit) {}

  Seconds limit() const { return limit_; }
  Seconds waited() const { return running_time() - start_; }
  bool expired() const { return waited() >= limit_; }

  // True once.
  bool warning_due() {
    if (warned_ || waited() < kWarningAfter) return false;
    warned_ = true;
    return true;
  }

  static constexpr Seconds kWarningAfter{30};

 private:
  Seconds limit_;
  Clock::duration start_ = running_time();
  bool warned_ = false;
};

}  // namespace weft
