#include "runtime/monitor/verdict.h"

#include "control/wording.h"
#include "runtime/monitor/watchdog.h"
#include "support/log.h"

namespace weft {
namespace {

using control::Cause;
using control::Finding;

control::Wait wait_in(const CallId& call, Seconds waited = {}) {
  using control::Side;
  const Collective& collective = call.collective;
  control::Wait wait{.side = call.channel == Channel::host_calls ? Side::host : Side::cuda,
                     .sequence = call.sequence,
                     .waited_ns = static_cast<int64_t>(waited.count() * 1e9),
                     .is_replay = call.channel == Channel::cuda_replays,
                     .is_cuda_transfer = call.channel == Channel::cuda_transfers};
  if (!wait.is_replay) wait.what = control::describe_call(collective);
  if (carries_calls(call.channel)) return wait;
  wait.side = collective.kind == CollectiveKind::send ? Side::send : Side::receive;
  wait.peer = collective.root;
  return wait;
}

Failure verdict_on(const Roster& roster, const Finding& finding) {
  const control::Names names{
      [&](int rank) { return roster[rank].describe(); },
      [&](uint64_t) { return control::describe_communicator(roster.communicator(), roster.name); }};
  return {finding.code(), word(finding, names), finding.culprit(), finding.about()};
}

std::vector<int> stopped_ranks(const Health& health) {
  std::vector<int> stopped;
  const Domain& host = health.host();
  for (int peer = 0; peer < host.size(); ++peer) {
    const RankStatus& status = health.page()[peer];
    const Clock::time_point heartbeat = status.heartbeat.load(std::memory_order_relaxed);
    if (peer != host.local_rank() && status.presence == Presence::present &&
        time_awake_since(heartbeat) > 10 * Watchdog::kPeriod) {
      stopped.push_back(host[peer].rank);
    }
  }
  return stopped;
}

}  // namespace

Failure mismatch_verdict(const Roster& roster, const CallId& call, std::span<const Witness> witnesses) {
  control::Wait at = wait_in(call);
  at.what.clear();  // it is what they differ on
  std::vector<control::Party> parties;
  for (const auto& [rank, called] : witnesses) {
    join_party(parties, rank,
               at.is_replay
                   ? fmt::format("launched a graph whose calls have the checksum {:05x}", called.root)
                   : "called " + describe(called));
  }
  Finding finding = Finding::of_mismatch(at, std::move(parties));
  finding.is_sample = std::ssize(witnesses) < roster.size();
  return verdict_on(roster, finding);
}

Failure out_of_step_verdict(const Roster& roster, const CallId& mine, int peer, const CallId& theirs) {
  const auto party = [&](int rank, const CallId& call) {
    const bool is_level = rank == peer && mine.sequence == theirs.sequence;
    return control::Party{
        is_level ? "has come to that call by other calls"
                 : fmt::format("is in its call {}, {}", call.sequence, describe(call.collective)),
        {rank}};
  };
  return verdict_on(roster, Finding::of_mismatch({.side = wait_in(mine).side},
                                                 {party(roster.rank, mine), party(peer, theirs)}));
}

Failure dispute_verdict(const Roster& roster, const CallId& call, std::span<const Dispute> disputes) {
  std::vector<Finding::Dispute> worded;
  for (const auto& [sender, receiver, sent, expected] : disputes)
    worded.push_back(
        {sender, receiver, control::describe_elements(sent), control::describe_elements(expected)});
  return verdict_on(roster, Finding::of_disputes(wait_in(call), std::move(worded)));
}

Failure departure_verdict(const Roster& roster, int peer, Presence how, const CallId& call,
                          std::string_view evidence) {
  Finding finding{how == Presence::aborted ? Cause::aborted : Cause::died, {peer}, wait_in(call)};
  if (!evidence.empty()) finding.detail = fmt::format("died or was cut off ({})", evidence);
  if (how == Presence::destroyed) {
    finding.cause = Cause::destroyed;
    finding.detail = "destroyed the communicator or exited";  // a peer cannot tell which
  }
  return verdict_on(roster, finding);
}

Failure departure_verdict(const Health& health, int local_rank, const CallId& call) {
  return departure_verdict(health.roster(), health.host()[local_rank].rank,
                           health.page()[local_rank].presence, call);
}

Failure stall_verdict(const Health& health, const CallId& call, std::vector<int> absent, Seconds waited) {
  const std::vector<int> stopped = stopped_ranks(health);
  const Cause cause = !stopped.empty() ? Cause::stopped : absent.empty() ? Cause::stuck : Cause::late;
  return verdict_on(health.roster(), {cause, stopped.empty() ? std::move(absent) : std::vector(stopped),
                                      wait_in(call, waited)});
}

Failure silence_verdict(const Roster& roster, int peer, const CallId& call, Seconds waited) {
  return verdict_on(roster, {Cause::unanswered, {peer}, wait_in(call, waited)});
}

Failure routing_verdict(const Roster& roster, const moe::Fault& fault, Failure::About about) {
  const std::string rank = roster[fault.rank].describe();
  std::string text;
  if (fault.reason == moe::Fault::bad_id) {
    text = fmt::format("{} routes its token {} to expert {}, but the ids are from 0 to {}, or -1 for none",
                       rank, fault.tokens, fault.expert, fault.limit - 1);
  } else if (fault.reason == moe::Fault::expert_overflows) {
    text = fmt::format("expert {} on {} would get {} tokens, but expert_capacity is {}. Raise it",
                       fault.expert, rank, fault.tokens, fault.limit);
  } else {
    text = fmt::format(
        "{} would get {} rows, but the capacity is {}. Its busiest is expert {}, with {} tokens. Raise the "
        "capacity, or state none",
        rank, fault.rows, fault.limit, fault.expert, fault.tokens);
  }
  return {ErrorCode::routing,
          fmt::format("in moe_route on {}, {}",
                      control::describe_communicator(roster.communicator(), roster.name), text),
          fault.rank, about};
}

Failure not_finite_verdict(const Roster& roster, const CallId& call, size_t index) {
  return {ErrorCode::not_finite,
          fmt::format("{} has a NaN or an infinity at element {} of its input to {}, in {}",
                      roster.me().describe(), index, describe(call.collective),
                      control::describe_communicator(roster.communicator(), roster.name)),
          roster.rank,
          call.channel == Channel::host_calls ? Failure::About::host_call : Failure::About::cuda_call};
}

void warn_of_stall(const Health& health, const Failure& verdict) {
  AgentLink* const agent = health.recorder().agent();
  if (agent == nullptr || agent->loss()) warn("{}", health.recorder().with_timeout_name(verdict).what());
}

}  // namespace weft
