#include "runtime/verdict.h"

#include <algorithm>
#include <vector>

#include "runtime/watchdog.h"
#include "support/log.h"
#include "support/text.h"

namespace weft {
namespace {

constexpr size_t kMostNamed = 4;

std::string describe_ranks(const Roster& roster, std::span<const int> ranks) {
  std::string text;
  for (const int rank : ranks.first(std::min(ranks.size(), kMostNamed))) {
    text += (text.empty() ? "" : ", ") + roster[rank].describe();
  }
  if (ranks.size() > kMostNamed) text += fmt::format(" and {} more", ranks.size() - kMostNamed);
  return text;
}

struct Party {
  Collective called;
  std::vector<int> ranks;
};

// The largest first.
std::vector<Party> parties_of(std::span<const Witness> witnesses) {
  std::vector<Party> parties;
  for (const Witness& witness : witnesses) {
    const auto same = std::ranges::find(parties, witness.called, &Party::called);
    (same != parties.end() ? *same : parties.emplace_back(Party{witness.called}))
        .ranks.push_back(witness.rank);
  }
  std::ranges::stable_sort(parties, std::greater(), [](const Party& party) { return party.ranks.size(); });
  return parties;
}

std::vector<int> stopped_ranks(const Health& health) {
  std::vector<int> stopped;
  for (int member = 0; member < health.group().size(); ++member) {
    const RankStatus& status = health.page()[member];
    const Clock::time_point heartbeat = status.heartbeat.load(std::memory_order_relaxed);
    if (member != health.group().index() && status.presence == Presence::present &&
        time_awake_since(heartbeat) > 10 * Watchdog::kPeriod) {
      stopped.push_back(health.group().member(member).rank);
    }
  }
  return stopped;
}

}  // namespace

std::string CallId::number() const {
  if (channel == Channel::cuda_replays) return fmt::format("CUDA graph replay {}", sequence);
  const bool on_host = channel == Channel::host_calls || channel == Channel::host_transfers;
  return fmt::format("{} {} {}", on_host ? "host" : "CUDA", carries_calls(channel) ? "call" : "transfer",
                     sequence);
}

std::string CallId::describe() const {
  // Nobody counts CUDA transfers or replayed calls.
  if (channel == Channel::cuda_transfers || (channel == Channel::cuda_calls && sequence == 0))
    return "a CUDA " + weft::describe(collective);
  return sequence == 0 ? weft::describe(collective)
                       : fmt::format("{}, {}", number(), weft::describe(collective));
}

Failure mismatch_verdict(const Roster& roster, const CallId& call, std::span<const Witness> witnesses) {
  const std::vector<Party> parties = parties_of(witnesses);
  const Party& most = parties[0];
  const auto deed_of = [&](const Party& party) {
    return call.channel == Channel::cuda_replays
               ? fmt::format("launched a graph whose calls have the checksum {:05x}", party.called.root)
               : "called " + describe(party.called);
  };
  std::string text = fmt::format("mismatch in {}: ", call.number());
  for (const Party& party : std::span(parties).first(std::min(parties.size(), kMostNamed)).subspan(1))
    text += fmt::format("{} {}, ", describe_ranks(roster, party.ranks), deed_of(party));
  const char* const at_least = std::ssize(witnesses) < roster.size() ? "at least " : "";
  const bool is_tie = most.ranks.size() == parties[1].ranks.size();
  text += fmt::format("but {} {}. Every rank must make the same calls in the same order",
                      is_tie ? describe_ranks(roster, most.ranks)
                             : fmt::format("{}{} other ranks", at_least, most.ranks.size()),
                      deed_of(most));
  return {ErrorCode::mismatch, text, is_tie ? kNoCulprit : parties[1].ranks.front()};
}

Failure out_of_step_verdict(const Roster& roster, const CallId& mine, int peer, const CallId& theirs) {
  return {ErrorCode::mismatch,
          fmt::format(
              "mismatch: {} is in {}, but {} in {}. Every rank must make the same calls, and capture and "
              "launch the same graphs, in the same order",
              roster[peer].describe(), theirs.describe(), roster[roster.rank].describe(), mine.describe())};
}

Failure transfer_verdict(const Roster& roster, const CallId& call, int sender, const Collective& sent,
                         const Collective& expected) {
  return {ErrorCode::mismatch,
          fmt::format("mismatch in {}: {} sent {} {} elements, but {} expects {} {} elements",
                      call.describe(), roster[sender].describe(), sent.count, name_of(sent.type),
                      roster[roster.rank].describe(), expected.count, name_of(expected.type)),
          sender == roster.rank ? sender : kNoCulprit};
}

Failure dispute_verdict(const Roster& roster, const CallId& call, std::span<const Dispute> disputes) {
  std::vector<std::string> named;
  for (const Dispute& dispute : disputes.first(std::min(disputes.size(), kMostNamed))) {
    named.push_back(fmt::format(
        "{} sent {} {} elements, but {} expects {}", roster[dispute.sender].describe(), dispute.sent,
        name_of(call.collective.type), roster[dispute.receiver].describe(), dispute.expected));
  }
  const auto is_in_all = [&](int rank) {
    return std::ranges::all_of(
        disputes, [&](const Dispute& dispute) { return rank == dispute.sender || rank == dispute.receiver; });
  };
  const Dispute& first = disputes.front();
  const int culprit = is_in_all(first.sender) == is_in_all(first.receiver) ? kNoCulprit
                      : is_in_all(first.sender)                            ? first.sender
                                                                           : first.receiver;
  return {ErrorCode::mismatch,
          fmt::format("mismatch in {}: {}. Check the counts of {}", call.describe(), join(named, "; "),
                      culprit == kNoCulprit
                          ? "these ranks"
                          : fmt::format("rank {}, which disagrees with several peers", culprit)),
          culprit};
}

bool is_cuda_mismatch(const Failure& verdict) {
  return verdict.code() == ErrorCode::mismatch &&
         std::string_view(verdict.what()).find(" CUDA ") != std::string_view::npos;
}

Failure departure_verdict(const RankIdentity& peer, Presence how, const CallId& call,
                          std::string_view evidence) {
  const std::string did = how == Presence::aborted     ? "called weft_abort"
                          : how == Presence::destroyed ? "destroyed the communicator or exited"
                          : evidence.empty()           ? "died or exited"
                                                       : fmt::format("died or was cut off ({})", evidence);
  return {ErrorCode::peer_lost,
          fmt::format("{} {} before it completed {}. Look at its own output for the cause", peer.describe(),
                      did, call.describe()),
          peer.rank};
}

Failure departure_verdict(const Health& health, int member, const CallId& call) {
  return departure_verdict(health.group().member(member), health.page()[member].presence, call);
}

Failure stall_verdict(const Health& health, const CallId& call, std::span<const int> absent, Seconds waited) {
  const Roster& roster = health.roster();
  const std::string wait = fmt::format("{:.3g} s", waited.count());
  if (const std::vector<int> stopped = stopped_ranks(health); !stopped.empty()) {
    return {ErrorCode::timeout,
            fmt::format("{} {} stopped (by a signal, a debugger or a frozen cgroup); {} has waited {}",
                        describe_ranks(roster, stopped), stopped.size() == 1 ? "is" : "are", call.describe(),
                        wait),
            stopped.front()};
  }
  if (absent.empty()) {
    return {ErrorCode::timeout,
            fmt::format("no rank is known to be missing from {}, but it has not moved for {}",
                        call.describe(), wait)};
  }
  return {ErrorCode::timeout,
          fmt::format("{} {} not {} {}, after {}. Look at what holds it up, or raise WEFT_TIMEOUT",
                      describe_ranks(roster, absent),
                      absent.size() == 1 ? "is alive but has" : "are alive but have",
                      carries_calls(call.channel) ? "entered" : "matched", call.describe(), wait),
          absent.front()};
}

Failure silence_verdict(const RankIdentity& peer, const CallId& call, Seconds waited) {
  return {
      ErrorCode::timeout,
      fmt::format("{} does not answer: it is stopped, or its host or link is down; {} has waited {:.3g} s",
                  peer.describe(), call.describe(), waited.count()),
      peer.rank};
}

void warn_of_stall(const Health& health, const Failure& verdict) {
  AgentLink* const agent = health.recorder().agent();
  if (agent == nullptr || agent->loss()) warn("{}", verdict.what());
}

}  // namespace weft
