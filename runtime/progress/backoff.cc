#include "runtime/progress/backoff.h"

#include <sched.h>

namespace weft {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

bool Backoff::pause_longer() {
  const Clock::time_point now = Clock::now();
  if (!since_) since_ = now;
  if (policy_.progress != nullptr) policy_.progress(policy_.progress_context);

  // Waking a sleeper takes tens of microseconds, which after this long a wait no longer shows.
  const std::chrono::microseconds waited =
      std::chrono::duration_cast<std::chrono::microseconds>(now - *since_);
  if (waited < 2ms) {
    ::sched_yield();
    return false;
  }
  if (network_ != nullptr) {
    // Local peers cannot end this sleep, so it stays a small part of the wait.
    network_->wait(policy_.progress != nullptr ? 100us
                                               : std::min<std::chrono::microseconds>(waited / 16, 1ms));
    return true;
  }
  if (ticket_) {
    page_.sleep(*ticket_, policy_.progress != nullptr ? 100us : 5ms);
    ticket_.reset();
    return false;
  }
  ticket_ = page_.prepare_to_sleep();
  return true;
}

}  // namespace weft
