#include "support/running_time.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "support/signals_blocked.h"

namespace weft {
namespace {

constexpr std::chrono::milliseconds kTick{50};
// A longer pause of the ticker is a suspension. To mistake a busy machine for one only delays a deadline.
constexpr std::chrono::milliseconds kLongestPause{200};
constexpr Clock::duration kNoHorizon = Clock::duration::max();

// The running time is the clock's less `time_suspended`, but never beyond `horizon`, which each tick moves
// on. So a thread that wakes from a suspension before the ticker sees no jump either.
std::atomic<Clock::duration> time_suspended{};
std::atomic<Clock::duration> horizon{kNoHorizon};
std::atomic<Clock::time_point> last_continued{};

void tick(bool is_last) {
  const Clock::time_point now = Clock::now();
  const Clock::duration running = std::min(now.time_since_epoch() - time_suspended.load(), horizon.load());
  if (running == horizon.load()) last_continued = now;
  time_suspended = now.time_since_epoch() - running;
  horizon = is_last ? kNoHorizon : running + kLongestPause;
}

}  // namespace

class SuspensionWatch::Ticker {
 public:
  Ticker() {
    const SignalsBlocked blocked;
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

 private:
  void run(const std::stop_token& stop) {
    ::pthread_setname_np(::pthread_self(), "weft-clock");
    std::unique_lock lock(mutex_);
    for (bool is_last = false; !is_last; tick(is_last))
      is_last = wake_.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); });
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

struct SuspensionWatch::Process {
  std::mutex mutex;
  int watches = 0;
  std::optional<Ticker> ticker;
  Process* parent = nullptr;

  // Never destroyed: a program may exit with communicators open, and a forked child has no thread to join.
  static Process*& current() {
    static Process* process = [] {
      ::pthread_atfork(nullptr, nullptr, [] {
        horizon = kNoHorizon;
        current() = new Process{.parent = current()};
      });
      return new Process;
    }();
    return process;
  }
};

SuspensionWatch::SuspensionWatch() : process_(Process::current()) {
  const std::scoped_lock lock(process_->mutex);
  try {
    if (!process_->ticker) {
      tick(false);
      process_->ticker.emplace();
    }
  } catch (const std::exception&) {
    tick(true);
  }
  ++process_->watches;
}

SuspensionWatch::~SuspensionWatch() {
  if (process_ != Process::current()) return;
  const std::scoped_lock lock(process_->mutex);
  if (--process_->watches == 0) process_->ticker.reset();
}

Clock::duration running_time() {
  // In this order, a tick between the three readings cannot turn the time back.
  const Clock::duration limit = horizon;
  const Clock::duration suspended = time_suspended;
  return std::min(Clock::now().time_since_epoch() - suspended, limit);
}

Seconds time_awake_since(Clock::time_point then) {
  const Clock::time_point now = Clock::now();
  if (running_time() >= horizon.load()) return {};  // the ticker has yet to notice
  return now - std::max(then, last_continued.load());
}

}  // namespace weft
