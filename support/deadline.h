#pragma once

#include <chrono>

namespace weft {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Counts as no limit. Much more would overflow the clock's nanoseconds, and a wait would end at once.
inline constexpr Seconds kLongestTimeout{1e9};

// The time that one wait may take. Long before it runs out, the wait is due a warning.
class Deadline {
 public:
  explicit Deadline(Seconds limit) : limit_(limit) {}

  Seconds limit() const { return limit_; }
  Seconds waited() const { return Clock::now() - start_; }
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
  Clock::time_point start_ = Clock::now();
  bool warned_ = false;
};

}  // namespace weft
