// Lets a thread block in Weft without the GIL, and lets Ctrl-C end the wait.
#pragma once

#include <nanobind/nanobind.h>
#include <weft/weft.hpp>

#include <chrono>
#include <optional>

#include "without_gil.h"

namespace weft::python {

class Wait {
 public:
  // Runs `call`, which returns a status, and throws its failure. If a signal handler raises meanwhile, that
  // is thrown instead, and `comm` is aborted: nothing less makes a call let go of its buffers.
  template <class Call>
  static void on(weft_comm* comm, const Call& call) {
    Wait wait(comm);
    const weft_status status = call();
    wait.unlocked_.reset();
    if (wait.raised_) throw std::move(*wait.raised_);
    check(status);
  }

  // The communicators' progress hook.
  static void poll(void* /*context*/) noexcept {
    if (innermost != nullptr) innermost->run_signal_handlers();
  }

  Wait(const Wait&) = delete;
  Wait& operator=(const Wait&) = delete;
  ~Wait() { innermost = outer_; }

 private:
  using Clock = std::chrono::steady_clock;
  // Taking the GIL can take milliseconds, which a short wait must not pay.
  static constexpr std::chrono::milliseconds kPeriod{50};

  explicit Wait(weft_comm* comm) : comm_(comm), outer_(innermost) {
    for (const Wait* wait = outer_; wait != nullptr; wait = wait->outer_) {
      if (wait->comm_ == comm)
        throw Error(WEFT_ERROR_INVALID_ARGUMENT, "a signal handler may only abort a communicator in a call");
    }
    innermost = this;
    unlocked_.emplace();
  }

  void run_signal_handlers() {
    const Clock::time_point now = Clock::now();
    if (!next_poll_) next_poll_ = now + kPeriod;
    if (now < *next_poll_ || raised_ || !unlocked_) return;
    next_poll_.reset();
    unlocked_->interject([&] {
      if (PyErr_CheckSignals() == 0) return;
      raised_.emplace();
      weft_abort(comm_);
    });
  }

  static inline thread_local Wait* innermost = nullptr;

  weft_comm* comm_;
  Wait* outer_;
  std::optional<Clock::time_point> next_poll_;
  std::optional<nanobind::python_error> raised_;
  std::optional<WithoutGil> unlocked_;
};

}  // namespace weft::python
