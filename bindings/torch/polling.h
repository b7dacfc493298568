#pragma once

#include <c10/util/Exception.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

namespace weft::pytorch {

inline constexpr std::chrono::microseconds kPollingPeriod{100};

// The time that a polling loop has run. A long gap between two looks is a suspension, and does not count.
class PollingTime {
 public:
  std::chrono::nanoseconds elapsed() {
    const auto now = std::chrono::steady_clock::now();
    return elapsed_ += std::min<std::chrono::nanoseconds>(now - std::exchange(last_look_, now), kLongestGap);
  }

 private:
  static constexpr std::chrono::milliseconds kLongestGap{200};

  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
  std::chrono::nanoseconds elapsed_{};
};

template <class Condition>
bool comes_true(const Condition& condition, std::chrono::milliseconds timeout) {
  for (PollingTime time; !condition(); std::this_thread::sleep_for(kPollingPeriod)) {
    if (time.elapsed() >= timeout) return false;
  }
  return true;
}

void start_thread(const auto& start) {
  try {
    start();
  } catch (const std::system_error&) {
    C10_THROW_ERROR(DistBackendError,
                    "cannot start a thread; raise `ulimit -u`, `ulimit -v` or the cgroup's pids.max");
  }
}

}  // namespace weft::pytorch
