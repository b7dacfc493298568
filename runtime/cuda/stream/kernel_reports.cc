#include "runtime/cuda/stream/kernel_reports.h"

#include <weft/device.h>

namespace weft::cuda {
namespace {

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

bool KernelReports::has_failure() const {
  return reason_of(words.failure) != StopReason::none ||
         reason_of(words.transfer_failure) != StopReason::none || has_fault(pinned.routing_fault) ||
         reason_of(pinned.signal_failure) != StopReason::none ||
         reason_of(pinned.not_finite) != StopReason::none;
}

std::optional<ControlChannel::Departure> KernelReports::departure_of(int peer) const {
  const Roster& roster = health.roster();
  const int rank = domain[peer];
  if (!roster.is_local(rank)) return liveness.departure(rank);
  const Presence presence = health.page()[roster.hosts.local_rank_of(rank)].presence;
  return presence == Presence::present ? std::nullopt : std::optional(ControlChannel::Departure{presence});
}

Seconds KernelReports::timeout_of(uint64_t kernel_timeout_ns) const {
  if (kernel_timeout_ns == kPresentTimeout) return health.timeout();
  return std::chrono::nanoseconds(kernel_timeout_ns) - margin;
}

Failure KernelReports::verdict_on_late_peer(const HostWords::Report& report) const {
  return stall_verdict_on(call_of(report), report.peer, report.peer_has_entered != 0,
                          Deadline::kWarningAfter);
}

Failure KernelReports::verdict() const {
  if (HostWords::NotFinite& found = pinned.not_finite; reason_of(found) != StopReason::none)
    return not_finite_verdict(health.roster(), {0, found.collective, Channel::cuda_calls}, found.index);
  if (has_fault(pinned.routing_fault))
    return routing_verdict(health.roster(), pinned.routing_fault, Failure::About::cuda_call);
  if (Watch::SignalReport& report = pinned.signal_failure; reason_of(report) != StopReason::none)
    return verdict_on(report);
  const StopReason reason = reason_of(words.failure);
  const bool is_of_a_transfer = reason_of(words.transfer_failure) != StopReason::none &&
                                (reason == StopReason::none || reason == StopReason::dispute);
  return is_of_a_transfer ? verdict_on(words.transfer_failure) : verdict_on(words.failure);
}

Failure KernelReports::verdict_on(const HostWords::Report& report) const {
  const auto reason = static_cast<StopReason>(report.reason);
  const CallId call = call_of(report);
  if (reason == StopReason::mismatch) {
    std::vector<Witness> witnesses(domain.size());
    for (size_t peer = 0; peer < domain.size(); ++peer)
      witnesses[peer] = {domain[peer], words.signatures[peer]};
    return mismatch_verdict(health.roster(), call, witnesses);
  }
  if (reason == StopReason::timeout)
    return stall_verdict_on(call, report.peer, report.peer_has_entered != 0, timeout_of(report.timeout_ns));
  if (reason == StopReason::peer_gone) return departure_verdict_on(report.peer, call);
  // A rank that aborts gives no verdict of its own, nor does one that dies before it can.
  for (int peer = 0; peer < std::ssize(domain); ++peer) {
    const std::optional<ControlChannel::Departure> departure = departure_of(peer);
    if (departure && departure->how != Presence::destroyed) return departure_verdict_on(peer, call);
  }
  return {ErrorCode::peer_lost, fmt::format("a peer's kernel gave up in CUDA call {}, {}", report.sequence,
                                            describe(report.collective))};
}

// Pipes between GPUs are used only in a job of one domain, where local ranks are ranks.
Failure KernelReports::verdict_on(const HostWords::TransferReport& report) const {
  if (report.peer < 0)
    return {ErrorCode::timeout, health.me().describe() + " has not moved its GPU's data over the network"};
  const CallId call{0, transfer_of(report.label, report), Channel::cuda_transfers};
  switch (static_cast<StopReason>(report.reason)) {
    case StopReason::mismatch:
      return dispute_verdict(
          health.roster(), call,
          {{{report.peer, health.me().rank, transfer_of(report.sent_label, report), call.collective}}});
    case StopReason::peer_gone: return departure_verdict_on(report.peer, call);
    default: return stall_verdict_on(call, report.peer, false, timeout_of(report.timeout_ns));
  }
}

Failure KernelReports::verdict_on(const Watch::SignalReport& report) const {
  const RankIdentity& me = health.me();
  const auto reason = static_cast<StopReason>(report.reason);
  if (reason == StopReason::out_of_range) {
    return {ErrorCode::cuda,
            fmt::format(
                "a kernel of {} used slot {} with peer {}, but there are {} slots and its team has {} ranks",
                me.describe(), report.slot, report.peer, WEFT_DEVICE_SLOTS, domain.size()),
            me.rank};
  }
  const CallId call{
      0, {.count = static_cast<uint64_t>(report.slot), .kind = CollectiveKind::signal}, Channel::cuda_calls};
  return reason == StopReason::peer_gone ? departure_verdict_on(report.peer, call)
                                         : stall_verdict_on(call, report.peer, false, health.timeout());
}

Failure KernelReports::stall_verdict_on(const CallId& call, int peer, bool has_entered,
                                        Seconds waited) const {
  const int rank = domain[peer];
  if (liveness.is_silent(rank)) return silence_verdict(health.roster(), rank, call, waited);
  return stall_verdict(health, call, std::vector(has_entered ? 0 : 1, rank), waited);
}

Failure KernelReports::departure_verdict_on(int peer, const CallId& call) const {
  const auto departure = departure_of(peer).value_or(ControlChannel::Departure{Presence::ended});
  return departure_verdict(health.roster(), domain[peer], departure.how, call, departure.evidence);
}

}  // namespace weft::cuda
