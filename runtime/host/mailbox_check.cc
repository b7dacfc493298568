#include "runtime/host/mailbox_check.h"

#include "support/log.h"

namespace weft::host {
namespace {

bool all_have_called(const Mailboxes::Difference& difference) {
  return std::ranges::all_of(difference.calls, [](const auto& call) { return call.has_value(); });
}

}  // namespace

std::optional<Mailboxes::Difference> MailboxCheck::first_difference() const {
  return mailboxes_.first_difference(health_.page()[health_.host().local_rank()].calls_entered);
}

Failure MailboxCheck::verdict_on(const Mailboxes::Difference& difference) const {
  std::vector<Witness> witnesses;
  for (int rank = 0; rank < std::ssize(difference.calls); ++rank) {
    if (const std::optional<Collective>& call = difference.calls[rank]) witnesses.push_back({rank, *call});
  }
  return mismatch_verdict(health_.roster(), {difference.sequence}, witnesses);
}

void MailboxCheck::throw_mismatch() const {
  const std::optional<Mailboxes::Difference> difference = first_difference();
  if (!difference) fail(ErrorCode::mismatch, "the ranks have made different calls");  // with equal checksums
  if (all_have_called(*difference)) throw verdict_on(*difference);
}

void MailboxCheck::watch() {
  const std::optional<Mailboxes::Difference> difference =
      health_.failed() ? std::nullopt : first_difference();
  if (!difference) return;
  if (!patience_) patience_.emplace(kPatienceWithWitnesses);
  if (!all_have_called(*difference) && !patience_->expired()) return;
  has_recorded_ = true;
  health_.record(verdict_on(*difference));
}

void MailboxCheck::warn_of_mismatch() const {
  const RankStatus& status = health_.page()[health_.host().local_rank()];
  if (status.calls_completed < status.calls_entered || (health_.failed() && !has_recorded_)) return;
  if (const auto difference = first_difference()) warn("{}", verdict_on(*difference).what());
}

CallId MailboxCheck::recorded(uint64_t sequence, const CallId& otherwise) const {
  const std::optional<Collective> call = health_.recorder().find(Channel::host_calls, sequence);
  return call ? CallId{sequence, *call} : otherwise;
}

// If this rank has run ahead, the others may be waiting too, for those that are furthest behind.
void MailboxCheck::examine(const CallId& call, Deadline& stall) const {
  if (first_difference()) return;
  throw_if_a_peer_left(call);
  const bool expired = stall.expired();
  if (!expired && !stall.warning_due()) return;

  std::vector<int> absent;
  uint64_t first_missed = call.sequence;
  for (int peer = 0; peer < health_.host().size(); ++peer) {
    const uint64_t missed = health_.page()[peer].calls_entered + 1;
    if (missed > first_missed) continue;
    if (std::exchange(first_missed, missed) != missed) absent.clear();
    absent.push_back(peer);
  }
  const Failure verdict = stall_verdict(health_, recorded(first_missed, call), absent, stall.waited());
  if (expired) throw Failure(verdict);
  warn_of_stall(health_, verdict);
}

// A peer may leave as soon as its own last call is complete, while ours is still running.
void MailboxCheck::throw_if_a_peer_left(const CallId& call) const {
  // A death may have made others leave, so it is the likelier cause.
  for (const Presence how : {Presence::ended, Presence::aborted, Presence::destroyed}) {
    for (int peer = 0; peer < health_.host().size(); ++peer) {
      const RankStatus& status = health_.page()[peer];
      if (status.presence == how && status.calls_completed < call.sequence)
        throw departure_verdict(health_, peer, recorded(status.calls_completed + 1, call));
    }
  }
}

}  // namespace weft::host
