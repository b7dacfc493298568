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

}  // namespace

FailureRelay::FailureRelay(Health& health, LivenessCheck& liveness, HostWords& words, FailureHandler handler)
    : health_(health),
      liveness_(liveness),
      words_(words),
      domain_{health.roster().rank},
      hold_(health, words, handler) {
  tell_kernels();
}

void FailureRelay::set_domain(const Grouping& domains) {
  const int mine = domains.group_of(health_.roster().rank);
  domain_.clear();
  for (int peer = 0; peer < domains.size(mine); ++peer) domain_.push_back(domains.rank_at(mine, peer));
  was_awaited_.resize(domain_.size());
  spans_hosts_ = domains.size(mine) > health_.host().size();
  if (spans_hosts_) hold_.expect_phases();
}

void FailureRelay::expect_phases() {
  has_phases_ = true;
  hold_.expect_phases();
  tell_kernels();
}

HostWords& FailureRelay::pinned_words() {
  if (health_.roster().size() == 1 && !lone_words_) {
    const OutsideCaptures outside;
    lone_words_ = allocate_pinned(sizeof(HostWords));
    pinned_ = new (lone_words_.get()) HostWords{};
    hold_.move_to(*pinned_);
    relay();
  }
  return *pinned_;
}

// At least a round, since a kernel may begin to wait just before its clock moves.
Seconds FailureRelay::margin() const { return has_phases_ ? kKernelsWaitLonger : Watchdog::kPeriod; }

uint64_t FailureRelay::kernel_timeout_ns() const { return nanoseconds_of(health_.timeout() + margin()); }

void FailureRelay::watch() {
  if (spans_hosts_) ask_after_awaited_peers();
  relay();
  take_pulse();
  hold_.watch();
}

// Only after a whole round: ranks often wait for each other a little, and a question may open a connection.
void FailureRelay::ask_after_awaited_peers() {
  const bool blames_a_peer = reason_of(words_.failure) == StopReason::peer_failed;
  for (int peer = 0; peer < std::ssize(domain_); ++peer) {
    const bool is_awaited = std::atomic_ref(words_.awaited[peer]).exchange(0) != 0;
    const bool is_due = (is_awaited && was_awaited_[peer]) || (blames_a_peer && words_.failure.peer == peer);
    was_awaited_[peer] = is_awaited;
    if (is_due && !health_.roster().is_local(domain_[peer])) liveness_.ask_after(domain_[peer]);
  }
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

void FailureRelay::relay() {
  const std::scoped_lock lock(mutex_);
  if (a_kernel_failed()) hold_.note_failed_call();
  if (a_kernel_failed() && !health_.failed()) {
    if (!held_back_) held_back_.emplace(patience());
    // A rank that aborts gives no verdict of its own.
    const std::optional<ControlChannel::Departure> cause =
        reason_of(words_.failure) == StopReason::peer_failed ? reports().departure_of(words_.failure.peer)
                                                             : std::nullopt;
    if (held_back_->expired() || (!has_phases_ && cause && cause->how == Presence::aborted))
      health_.record(reports().verdict());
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
  if (reason == StopReason::peer_failed) {
    // That peer's own watchdog is about to say why.
    return (has_phases_ || spans_hosts_ || parts_are_checked_ ? kTimeForChecks : Seconds(0)) +
           6 * Watchdog::kPeriod;
  }
  return reason == StopReason::mismatch && has_phases_ ? kTimeForChecks : Seconds(0);
}

void FailureRelay::tell_kernels() {
  HostWords& words = *pinned_;
  for (int peer = 0; peer < std::ssize(domain_); ++peer) {
    if (reports().departure_of(peer)) std::atomic_ref(words.gone[peer]).store(1);
  }
  std::atomic_ref(words.now_ns).store(std::chrono::nanoseconds(running_time()).count() | 1);
  std::atomic_ref(words.timeout_ns).store(kernel_timeout_ns());
  if (health_.failed()) std::atomic_ref(words.abort).store(1);
}

void FailureRelay::warn_of_late_peer() {
  const HostWords::Report report = words_.late;
  std::atomic_ref(words_.late.reason).store(0);
  if (has_phases_ || std::exchange(warned_of_sequence_, report.sequence) == report.sequence) return;
  warn_of_stall(health_, reports().verdict_on_late_peer(report));
}

}  // namespace weft::cuda
