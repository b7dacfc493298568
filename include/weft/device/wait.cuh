// Waits that end: at the deadline, at an abort, or when the peer has gone.
#pragma once

#include <weft/device/memory_ops.cuh>
#include <weft/device/watch.h>

namespace weft::device::detail {

// Times one wait by the host's clock, since the GPU's own goes on while the job is suspended.
class WaitClock {
 public:
  // It reads host memory, which is slow, so ask only now and then. `peer` may be kNobody.
  __device__ StopReason reason_to_stop(Watch& host, int peer, uint64_t timeout_ns, uint64_t grace_ns = 0) {
    if (load_relaxed(&host.abort)) return StopReason::aborted;
    if (peer != kNobody && load_relaxed(&host.gone[peer])) return StopReason::peer_gone;
    if (peer != kNobody && since_ != 0) store_relaxed(&host.awaited[peer], 1);
    now_ = load_relaxed(&host.now_ns);
    if (since_ == 0) since_ = now_;
    const uint64_t limit = timeout_ns == kPresentTimeout ? load_relaxed(&host.timeout_ns) : timeout_ns;
    return waited_ns() >= limit + grace_ns ? StopReason::timeout : StopReason::none;
  }

  // As of the last question.
  __device__ uint64_t now_ns() const { return now_; }
  __device__ uint64_t waited_ns() const { return now_ - since_; }

 private:
  uint64_t since_ = 0;
  uint64_t now_ = 0;
};

struct Stop {
  StopReason reason = StopReason::none;
  int peer = kNobody;
};

// Polls until `missing()` gives kNobody in place of a peer, or until `check(peer)` gives a reason to stop.
template <class Missing, class Check>
__device__ Stop bounded_wait(const Missing& missing, const Check& check) {
  StopReason reason = StopReason::none;
  for (uint32_t polls = 1;; ++polls) {
    const int peer = missing();
    if (peer == kNobody) return {};
    // A reason counts only if one more look has failed: a peer may have sent its last packet and then left.
    if (reason != StopReason::none) return {reason, peer};
    if (polls % kPollsPerCheck == 0) reason = check(peer);
  }
}

// Writes a report to host memory. The host reads it once it sees the reason, which therefore comes last.
template <class Report>
__device__ void publish(Report& to, Report report) {
  const uint32_t reason = report.reason;
  report.reason = 0;
  to = report;
  fence();
  store_relaxed(&to.reason, reason);
}

// For a thread that has reported a failure: nothing behind its kernel runs until the host allows that.
__device__ inline void await_release(Watch& host) {
  while (!load_relaxed(&host.release)) __nanosleep(100'000);
}

}  // namespace weft::device::detail
