#include "transport/network/tcp/io_threads.h"

#include <pthread.h>

#include "support/running_time.h"
#include "support/signals_blocked.h"

namespace weft::network {
namespace {

// Longer than the fold between two rounds of a large call, so that a helper sleeps only between calls.
constexpr std::chrono::microseconds kWatchfulTime{300};

}  // namespace

IoThreads::~IoThreads() {
  unstarted_ = -1;
  unstarted_.notify_all();
}

void IoThreads::run(int count, const std::function<void(int)>& task) {
  try {
    while (std::ssize(helpers_) < wanted_) {
      const SignalsBlocked blocked;
      helpers_.emplace_back([this] { help(); });
    }
  } catch (const std::system_error&) {
    wanted_ = 0;  // the caller can do it all
  }
  task_ = &task;
  unfinished_ = count;
  unstarted_ = count;
  unstarted_.notify_all();
  while (unfinished_ > 0) {
    if (!run_one()) std::this_thread::yield();
  }
}

bool IoThreads::run_one() {
  int left = unstarted_;
  while (left > 0 && !unstarted_.compare_exchange_weak(left, left - 1)) {
  }
  if (left <= 0) return false;
  (*task_)(left - 1);
  --unfinished_;
  return true;
}

void IoThreads::help() {
  ::pthread_setname_np(::pthread_self(), "weft-tcp");
  for (Clock::time_point last_task = Clock::now(); unstarted_ >= 0;) {
    if (run_one()) {
      last_task = Clock::now();
    } else if (Clock::now() - last_task < kWatchfulTime) {
      std::this_thread::yield();
    } else {
      unstarted_.wait(0);
      last_task = Clock::now();
    }
  }
}

}  // namespace weft::network
