// Passes failures between the kernels and Health, in both directions. Thread-safe.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/cuda/stream/kernel_reports.h"
#include "runtime/cuda/stream/stream_hold.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

class FailureRelay {
 public:
  FailureRelay(Health& health, LivenessCheck& liveness, HostWords& words, FailureHandler handler);

  // Before the first call, if there are kernels. They know their peers by local rank.
  void set_domain(const Grouping& domains);

  // Kernels will see only the phases of some calls, so the HangDetector tells a mismatch or a stall better.
  void expect_phases();
  // A kernel stops at the first count that differs, while the TransferCheck sees all and so can tell whose
  // are wrong.
  void defer_to_check_of_parts() { parts_are_checked_ = true; }

  // Its ranks.
  const std::vector<int>& domain() const { return domain_; }

  StreamHold& hold() { return hold_; }
  // For a kernel that can fail without peers, as a routing can. For the thread that makes the calls, with
  // their device current.
  HostWords& pinned_words();
  // For the kernels of a call that is made now.
  uint64_t kernel_timeout_ns() const;

  // The watchdog's round.
  void watch();
  // Does not wait. Where a better verdict may be on its way, a kernel's report is held back for a while.
  void relay();
  // Waits until a kernel's failure, if there is one, is the communicator's.
  void collect();

  bool a_kernel_failed() const { return reports().has_failure(); }
  bool a_kernel_stands_still() const { return stands_still_; }

 private:
  Seconds margin() const;
  KernelReports reports() const { return {health_, liveness_, words_, *pinned_, domain_, margin()}; }
  Seconds patience() const;
  void tell_kernels();
  void ask_after_awaited_peers();
  void take_pulse();
  void warn_of_late_peer();

  Health& health_;
  LivenessCheck& liveness_;
  HostWords& words_;
  PinnedMemory lone_words_;  // a single rank's `words_` are not pinned
  std::atomic<HostWords*> pinned_ = &words_;
  std::vector<int> domain_;
  std::vector<bool> was_awaited_;
  bool spans_hosts_ = false;
  bool has_phases_ = false;
  std::atomic<bool> parts_are_checked_ = false;
  StreamHold hold_;
  uint64_t pulse_ = 0;
  int rounds_since_pulse_ = 0;
  std::atomic<bool> stands_still_ = false;
  std::mutex mutex_;
  std::optional<Deadline> held_back_;
  uint64_t warned_of_sequence_ = 0;
};

}  // namespace weft::cuda
