#include "runtime/cuda/stream/failure_relay.h"

#include <weft/device.h>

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

bool has_fault(moe::Fault& fault) { return reason_of(fault) != StopReason::none; }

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

Seconds FailureRelay::timeout_of(uint64_t kernel_timeout_ns) const {
  if (kernel_timeout_ns == kPresentTimeout) return health_.timeout();
  return std::chrono::nanoseconds(kernel_timeout_ns) - margin();
}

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

std::optional<ControlChannel::Departure> FailureRelay::departure_of(int peer) const {
  const Roster& roster = health_.roster();
  const int rank = domain_[peer];
  if (!roster.is_local(rank)) return liveness_.departure(rank);
  const Presence presence = health_.page()[roster.hosts.local_rank_of(rank)].presence;
  return presence == Presence::present ? std::nullopt : std::optional(ControlChannel::Departure{presence});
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
         reason_of(words_.transfer_failure) != StopReason::none || has_fault(pinned_.load()->routing_fault) ||
         reason_of(pinned_.load()->signal_failure) != StopReason::none ||
         reason_of(pinned_.load()->not_finite) != StopReason::none;
}

void FailureRelay::relay() {
  const std::scoped_lock lock(mutex_);
  if (a_kernel_failed()) hold_.note_failed_call();
  if (a_kernel_failed() && !health_.failed()) {
    if (!held_back_) held_back_.emplace(patience());
    // A rank that aborts gives no verdict of its own.
    const std::optional<ControlChannel::Departure> cause =
        reason_of(words_.failure) == StopReason::peer_failed ? departure_of(words_.failure.peer)
                                                             : std::nullopt;
    if (held_back_->expired() || (!has_phases_ && cause && cause->how == Presence::aborted))
      health_.record(verdict());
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
    if (departure_of(peer)) std::atomic_ref(words.gone[peer]).store(1);
  }
  std::atomic_ref(words.now_ns).store(std::chrono::nanoseconds(running_time()).count() | 1);
  std::atomic_ref(words.timeout_ns).store(kernel_timeout_ns());
  if (health_.failed()) std::atomic_ref(words.abort).store(1);
}

void FailureRelay::warn_of_late_peer() {
  const HostWords::Report report = words_.late;
  std::atomic_ref(words_.late.reason).store(0);
  if (has_phases_ || std::exchange(warned_of_sequence_, report.sequence) == report.sequence) return;
  warn_of_stall(health_, stall_verdict_on(call_of(report), report.peer, report.peer_has_entered != 0,
                                          Deadline::kWarningAfter));
}

Failure FailureRelay::verdict() const {
  if (HostWords::NotFinite& found = pinned_.load()->not_finite; reason_of(found) != StopReason::none)
    return not_finite_verdict(health_.roster(), {0, found.collective, Channel::cuda_calls}, found.index);
  if (has_fault(pinned_.load()->routing_fault))
    return routing_verdict(health_.roster(), pinned_.load()->routing_fault, Failure::About::cuda_call);
  if (Watch::SignalReport& report = pinned_.load()->signal_failure; reason_of(report) != StopReason::none)
    return verdict_on(report);
  const StopReason reason = reason_of(words_.failure);
  const bool is_of_a_transfer = reason_of(words_.transfer_failure) != StopReason::none &&
                                (reason == StopReason::none || reason == StopReason::dispute);
  return is_of_a_transfer ? verdict_on(words_.transfer_failure) : verdict_on(words_.failure);
}

Failure FailureRelay::verdict_on(const HostWords::Report& report) const {
  const auto reason = static_cast<StopReason>(report.reason);
  const CallId call = call_of(report);
  if (reason == StopReason::mismatch) {
    std::vector<Witness> witnesses(domain_.size());
    for (size_t peer = 0; peer < domain_.size(); ++peer)
      witnesses[peer] = {domain_[peer], words_.signatures[peer]};
    return mismatch_verdict(health_.roster(), call, witnesses);
  }
  if (reason == StopReason::timeout)
    return stall_verdict_on(call, report.peer, report.peer_has_entered != 0, timeout_of(report.timeout_ns));
  if (reason == StopReason::peer_gone) return departure_verdict_on(report.peer, call);
  // A rank that aborts gives no verdict of its own, nor does one that dies before it can.
  for (int peer = 0; peer < std::ssize(domain_); ++peer) {
    const std::optional<ControlChannel::Departure> departure = departure_of(peer);
    if (departure && departure->how != Presence::destroyed) return departure_verdict_on(peer, call);
  }
  return {ErrorCode::peer_lost, fmt::format("a peer's kernel gave up in CUDA call {}, {}", report.sequence,
                                            describe(report.collective))};
}

// Pipes between GPUs are used only in a job of one domain, where local ranks are ranks.
Failure FailureRelay::verdict_on(const HostWords::TransferReport& report) const {
  if (report.peer < 0)
    return {ErrorCode::timeout, health_.me().describe() + " has not moved its GPU's data over the network"};
  const CallId call{0, transfer_of(report.label, report), Channel::cuda_transfers};
  switch (static_cast<StopReason>(report.reason)) {
    case StopReason::mismatch:
      return dispute_verdict(
          health_.roster(), call,
          {{{report.peer, health_.me().rank, transfer_of(report.sent_label, report), call.collective}}});
    case StopReason::peer_gone: return departure_verdict_on(report.peer, call);
    default: return stall_verdict_on(call, report.peer, false, timeout_of(report.timeout_ns));
  }
}

Failure FailureRelay::verdict_on(const Watch::SignalReport& report) const {
  const RankIdentity& me = health_.me();
  const auto reason = static_cast<StopReason>(report.reason);
  if (reason == StopReason::out_of_range) {
    return {ErrorCode::cuda,
            fmt::format(
                "a kernel of {} used slot {} with peer {}, but there are {} slots and its team has {} ranks",
                me.describe(), report.slot, report.peer, WEFT_DEVICE_SLOTS, domain_.size()),
            me.rank};
  }
  const CallId call{
      0, {.count = static_cast<uint64_t>(report.slot), .kind = CollectiveKind::signal}, Channel::cuda_calls};
  return reason == StopReason::peer_gone ? departure_verdict_on(report.peer, call)
                                         : stall_verdict_on(call, report.peer, false, health_.timeout());
}

Failure FailureRelay::stall_verdict_on(const CallId& call, int peer, bool has_entered, Seconds waited) const {
  const int rank = domain_[peer];
  if (liveness_.is_silent(rank)) return silence_verdict(health_.roster(), rank, call, waited);
  return stall_verdict(health_, call, std::vector(has_entered ? 0 : 1, rank), waited);
}

Failure FailureRelay::departure_verdict_on(int peer, const CallId& call) const {
  const auto departure = departure_of(peer).value_or(ControlChannel::Departure{Presence::ended});
  return departure_verdict(health_.roster(), domain_[peer], departure.how, call, departure.evidence);
}

}  // namespace weft::cuda
