#include "runtime/monitor/watchdog.h"

#include <pthread.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <vector>

#include "support/error.h"
#include "support/log.h"
#include "support/signals_blocked.h"

namespace weft {
namespace {

struct State {
  std::mutex mutex;
  std::condition_variable_any wake;
  std::vector<Watchdog::Subject*> subjects;
  std::jthread thread;
};

// Never destroyed: a program may exit with communicators open, and a forked child has no thread to join.
State*& state() {
  static State* current = [] {
    ::pthread_atfork([] { state()->mutex.lock(); }, [] { state()->mutex.unlock(); },
                     [] {
                       for (Watchdog::Subject* subject : state()->subjects) subject->forked();
                       state() = new State;
                     });
    std::atexit([] {
      const std::scoped_lock lock(state()->mutex);
      for (Watchdog::Subject* subject : state()->subjects) subject->exiting();
    });
    return new State;
  }();
  return current;
}

void run(const std::stop_token& stop, State& shared) {
  ::pthread_setname_np(::pthread_self(), "weft-watchdog");
  std::unique_lock lock(shared.mutex);
  while (!shared.wake.wait_for(lock, stop, Watchdog::kPeriod, [&] { return stop.stop_requested(); })) {
    for (Watchdog::Subject* subject : shared.subjects) {
      try {
        subject->watch();
      } catch (...) {
        warn("the watchdog missed a round: {}", current_failure().what());
      }
    }
  }
}

}  // namespace

Watchdog::Watch::Watch(Subject subject) : subject_(std::move(subject)) {
  State& shared = *state();
  const std::scoped_lock lock(shared.mutex);
  if (!shared.thread.joinable()) {
    const SignalsBlocked blocked;
    shared.thread = std::jthread(run, std::ref(shared));
  }
  shared.subjects.push_back(&subject_);
}

Watchdog::Watch::~Watch() {
  State& shared = *state();
  std::jthread idle;  // joined after the lock is released
  const std::scoped_lock lock(shared.mutex);
  std::erase(shared.subjects, &subject_);
  if (shared.subjects.empty()) idle = std::move(shared.thread);
}

}  // namespace weft
