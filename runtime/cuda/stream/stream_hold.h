// Decides when a stream may go on behind a failed call.
#pragma once

#include <atomic>
#include <optional>

#include "runtime/cuda/kernels/primitives/workspace.h"
#include "runtime/cuda/stream/context.h"

namespace weft::cuda {

// A kernel of Weft's that has failed does not end until this releases it, and NCCL is not aborted before
// that either. With a handler, only this rank's own abort releases them.
class StreamHold {
 public:
  StreamHold(Health& health, HostWords& words, FailureHandler handler);
  // What follows a failed kernel may then carry its output to ranks that know of no failure.
  void expect_phases();
  // Before any kernel has been given the words.
  void move_to(HostWords& words);

  // The watchdog's round. It calls the handler.
  void watch();

  // The rest is for any thread.
  bool is_released() const { return release().load() != 0; }
  // Whether the stream stays held after a failure, until this rank aborts.
  bool lasts() const { return handler_.call != nullptr && !is_waived(); }
  void waive() { waived_ = true; }

  void note_failed_call() { call_failed_ = true; }
  // So that a caller never hears of a failed call ahead of the handler.
  void await_handler() const;

 private:
  bool is_waived() const { return waived_ || health_.presence() != Presence::present; }
  std::atomic_ref<uint32_t> release() const { return std::atomic_ref(words_.load()->release); }
  void call_handler();

  Health& health_;
  std::atomic<HostWords*> words_;
  FailureHandler handler_;
  bool has_phases_ = false;
  std::atomic<bool> waived_ = false;
  std::atomic<bool> call_failed_ = false;
  std::atomic<bool> handled_ = false;
  std::optional<Deadline> peers_know_;
};

}  // namespace weft::cuda
