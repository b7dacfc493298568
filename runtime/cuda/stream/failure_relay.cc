#include "runtime/cuda/stream/failure_relay.h"

#include <atomic>
#include <thread>

#include "runtime/monitor/signature_check.h"
#include "runtime/monitor/watchdog.h"

namespace weft::cuda {
namespace {

// Where the HangDetector watches whole calls, its verdict is the better one and must come first.
constexpr Seconds kKernelsWaitLonger{3};
// A kernel on a GPU that ranks share in time slices may miss a round.
constexpr int kRoundsWithoutPulse = 2;

uint64_t nanoseconds_of(Seconds time) { return static_cast<uint64_t>(time.count() * 1e9); }

StopReason reason_of(auto& report) {
  return static_cast<StopReason>(std::atomic_ref(report.reason).load(std::memory_order_acquire));
}

CallId call_of(const HostWords::Report& report) {
  return {report.sequence, report.collective, Channel::cuda_calls};
}

// Undoes Move::label.
Collective transfer_of(uint64_t label, const HostWords::TransferReport& report) {
  const auto type = static_cast<DataType>(label & 0xff);
  return {.count = (label >> 8) / size_of(type),
          .root = report.peer,
          .kind = report.sends ? CollectiveKind::send : CollectiveKind::receive,
          .type = type};
}

}  // namespace

FailureRelay::FailureRelay(Health& health, HostWords& words, FailureHandler handler)
    : health_(health), words_(words), hold_(health, words, handler) {
  tell_kernels();
}

void FailureRelay::expect_phases() {
  has_phases_ = true;
  hold_.expect_phases();
  tell_kernels();
}

// At least a round, since a kernel may begin to wait just before its clock moves.
Seconds FailureRelay::margin() const { return has_phases_ ? kKernelsWaitLonger : Watchdog::kPeriod; }

uint64_t FailureRelay::kernel_timeout_ns() const { return nanoseconds_of(health_.timeout() + margin()); }

Seconds FailureRelay::timeout_of(uint64_t kernel_timeout_ns) const {
  if (kernel_timeout_ns == kPresentTimeout) return health_.timeout();
  return std::chrono::nanoseconds(kernel_timeout_ns) - margin();
}

void FailureRelay::watch() {
  relay();
  take_pulse();
  hold_.watch();
}

void FailureRelay::take_pulse() {
  const uint64_t pulse = std::atomic_ref(words_.pulse).load();
  const uint64_t before = std::exchange(pulse_, pulse);
  if (pulse != before) {
    rounds_since_pulse_ = 0;
    stands_still_ = pulse >> 32 == before >> 32;
  } else if (stands_still_ && ++rounds_since_pulse_ == kRoundsWithoutPulse) {
    stands_still_ = false;
  }
}

bool FailureRelay::a_kernel_failed() const {
  return reason_of(words_.failure) != StopReason::none ||
         reason_of(words_.transfer_failure) != StopReason::none;
}

void FailureRelay::relay() {
  const std::scoped_lock lock(mutex_);
  if (a_kernel_failed()) hold_.note_failed_call();
  if (a_kernel_failed() && !health_.failed()) {
    if (!held_back_) held_back_.emplace(patience());
    if (held_back_->expired()) health_.record(verdict());
  }
  if (reason_of(words_.late) != StopReason::none) warn_of_late_peer();
  tell_kernels();
}

void FailureRelay::collect() {
  while (a_kernel_failed() && !health_.failed()) {
    relay();
    if (!health_.failed()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (a_kernel_failed()) hold_.note_failed_call();
}

Seconds FailureRelay::patience() const {
  const StopReason reason = reason_of(words_.failure);
  if (parts_are_checked_ && reason_of(words_.transfer_failure) == StopReason::mismatch) return kTimeForChecks;
  const Seconds for_checks = has_phases_ ? kTimeForChecks : Seconds(0);
  // That peer's own watchdog is about to say why.
  if (reason == StopReason::peer_failed) return for_checks + 6 * Watchdog::kPeriod;
  return reason == StopReason::mismatch ? for_checks : Seconds(0);
}

void FailureRelay::tell_kernels() {
  for (int peer = 0; peer < std::min(health_.host().size(), kMaxCudaRanks); ++peer) {
    if (health_.page()[peer].presence != Presence::present) std::atomic_ref(words_.gone[peer]).store(1);
  }
  std::atomic_ref(words_.now_ns).store(std::chrono::nanoseconds(running_time()).count() | 1);
  std::atomic_ref(words_.timeout_ns).store(kernel_timeout_ns());
  if (health_.failed()) std::atomic_ref(words_.abort).store(1);
}

void FailureRelay::warn_of_late_peer() {
  const HostWords::Report report = words_.late;
  std::atomic_ref(words_.late.reason).store(0);
  if (has_phases_ || std::exchange(warned_of_sequence_, report.sequence) == report.sequence) return;
  warn_of_stall(health_, stall_verdict_on(report, Deadline::kWarningAfter));
}

Failure FailureRelay::verdict() const {
  return reason_of(words_.failure) != StopReason::none ? verdict_on(words_.failure)
                                                       : verdict_on(words_.transfer_failure);
}

Failure FailureRelay::verdict_on(const HostWords::Report& report) const {
  const Domain& host = health_.host();
  const auto reason = static_cast<StopReason>(report.reason);
  if (reason == StopReason::mismatch) {
    std::vector<Witness> witnesses(host.size());
    for (int peer = 0; peer < host.size(); ++peer)
      witnesses[peer] = {host[peer].rank, words_.signatures[peer]};
    return mismatch_verdict(health_.roster(), call_of(report), witnesses);
  }
  if (reason == StopReason::timeout) return stall_verdict_on(report, timeout_of(report.timeout_ns));
  if (reason == StopReason::peer_gone) return departure_verdict(health_, report.peer, call_of(report));
  // A rank that aborts gives no verdict of its own, nor does one that dies before it can.
  for (int peer = 0; peer < host.size(); ++peer) {
    const Presence presence = health_.page()[peer].presence;
    if (presence == Presence::aborted || presence == Presence::ended) {
      return departure_verdict(health_, peer, call_of(report));
    }
  }
  return {ErrorCode::peer_lost, fmt::format("a peer's kernel gave up in CUDA call {}, {}", report.sequence,
                                            describe(report.collective))};
}

// Pipes between GPUs are used only on one host, where local ranks are ranks.
Failure FailureRelay::verdict_on(const HostWords::TransferReport& report) const {
  if (report.peer < 0)
    return {ErrorCode::timeout, health_.me().describe() + " has not moved its GPU's data over the network"};
  const CallId call{0, transfer_of(report.label, report), Channel::cuda_transfers};
  switch (static_cast<StopReason>(report.reason)) {
    case StopReason::mismatch:
      return dispute_verdict(
          health_.roster(), call,
          {{{report.peer, health_.me().rank, transfer_of(report.sent_label, report), call.collective}}});
    case StopReason::peer_gone: return departure_verdict(health_, report.peer, call);
    default: return stall_verdict(health_, call, {report.peer}, timeout_of(report.timeout_ns));
  }
}

Failure FailureRelay::stall_verdict_on(const HostWords::Report& report, Seconds waited) const {
  const int rank = health_.host()[report.peer].rank;
  return stall_verdict(health_, call_of(report), std::vector(report.peer_has_entered ? 0 : 1, rank), waited);
}

}  // namespace weft::cuda
