#include "runtime/monitor/mismatch_detector.h"

#include "collectives/kernel_limits.h"

namespace weft {
namespace {

constexpr Seconds kDisputesTravel{1};
constexpr Seconds kLookBackLasts{1};
// NCCL may have completed a CUDA call with wrong data, so that wait is cut short once a culprit is known.
constexpr Seconds kCheckedDisputesTravel{0.25};

}  // namespace

void MismatchDetector::hear(int peer, const Answer& answer) {
  if (!answer.has_made_call) return;
  const CallId& theirs = answer.call;
  CallId mine = theirs;
  mine.collective = recorder_.find(theirs.channel, theirs.sequence).value_or(theirs.collective);
  if (mine != theirs) report(mine, peer, theirs);
  if (vote_ && vote_->call() == mine) vote_->hear({peer, theirs.collective});
}

void MismatchDetector::hear(const Signatures& batch) {
  (batch.channel == Channel::cuda_calls ? call_check_ : replay_check_).receive(batch);
}

void MismatchDetector::compare() {
  check_signatures();
  send_transfers_to_check();
  check_transfers();
}

void MismatchDetector::settle() {
  if (!vote_ && look_back_ && look_back_->second.expired()) throw Failure(look_back_->first);
  if (!vote_) return settle_disputes();
  if (const std::optional<Failure> verdict = vote_->verdict()) throw *verdict;
  for (const int peer : vote_->due()) channel_.send(peer, Question{vote_->call()});
}

std::optional<Failure> MismatchDetector::verdict_on_disputes() const {
  if (!disputes_) return std::nullopt;
  return dispute_verdict(roster_, disputes_->call, disputes_->heard);
}

void MismatchDetector::send_last_calls() {
  send_transfers_to_check();
  if (recorder_.entered(Channel::cuda_calls) > 0) check_signatures();
}

void MismatchDetector::report(const CallId& mine, int peer, CallId theirs) {
  // A message of that call has the count of its own part, which is not in the signature.
  if (theirs.collective.kind == CollectiveKind::all_to_all_v) theirs.collective.count = 0;
  if (mine.sequence != theirs.sequence || mine.collective == theirs.collective)
    return look_back(mine, peer, theirs);
  if (vote_ && vote_->call().channel == mine.channel && vote_->call().sequence <= mine.sequence) return;
  vote_.emplace(roster_, mine, Witness{peer, theirs.collective});
}

// Ranks that run ahead may have differed in an earlier call, which the answers will show.
void MismatchDetector::look_back(const CallId& mine, int peer, const CallId& theirs) {
  if (look_back_) return;
  const Failure otherwise = out_of_step_verdict(roster_, mine, peer, theirs);
  if (mine.channel != Channel::host_calls) throw Failure(otherwise);
  look_back_ = {otherwise, Deadline(kLookBackLasts)};
  const uint64_t last = std::min(mine.sequence, theirs.sequence);
  for (uint64_t sequence = last - std::min<uint64_t>(last, kMostCallsAhead) + 1; sequence <= last;
       ++sequence) {
    const std::optional<Collective> call = recorder_.find(mine.channel, sequence);
    if (!call) continue;
    channel_.send(peer, Question{{sequence, *call}});
    // This one needs no answer, which a peer that has left would not give.
    if (sequence == theirs.sequence && *call != theirs.collective) report({sequence, *call}, peer, theirs);
  }
}

void MismatchDetector::report_dispute(const CallId& call, int peer, const Collective& sent,
                                      const Collective& expected) {
  const Dispute dispute{peer, roster_.rank, sent, expected};
  // Two of this rank's tell the others all that more would.
  if (disputes_ && std::ranges::count(disputes_->heard, roster_.rank, &Dispute::receiver) >= 2) return;
  hear_dispute(call, dispute);
  for (int rank = 0; rank < roster_.size(); ++rank) {
    if (rank != roster_.rank) channel_.send(rank, DisputeIn{call, dispute});
  }
}

void MismatchDetector::hear_dispute(const CallId& call, const Dispute& dispute) {
  if (!disputes_) disputes_ = {call, Deadline(kDisputesTravel)};
  if (disputes_->call == call) disputes_->heard.push_back(dispute);
}

void MismatchDetector::settle_disputes() {
  if (!disputes_) return;
  const bool is_due = disputes_->patience.expired();
  const bool may_be_early = disputes_->call.channel == Channel::cuda_calls &&
                            disputes_->patience.waited() >= kCheckedDisputesTravel;
  if (!is_due && !may_be_early) return;
  const Failure verdict = dispute_verdict(roster_, disputes_->call, disputes_->heard);
  if (is_due || verdict.culprit() >= 0) throw verdict;
}

void MismatchDetector::check_signatures() {
  if (roster_.size() == 1) return;
  for (SignatureCheck* const check : {&call_check_, &replay_check_}) {
    for (Signatures batch; !(batch = check->next_batch()).calls.empty();)
      channel_.send((roster_.rank + 1) % roster_.size(), batch);
    if (const auto found = check->find_difference())
      report(found->first, (roster_.rank + roster_.size() - 1) % roster_.size(), found->second);
  }
}

void MismatchDetector::send_transfers_to_check() {
  for (const Channel channel : {Channel::cuda_calls, Channel::cuda_transfers}) {
    TransferCheck& check = transfer_check(channel);
    for (const auto& [peer, transfers] : check.take_batches(ControlChannel::kMostCallsInAMessage))
      peer == roster_.rank ? check.receive(peer, transfers)
                           : channel_.send(peer, Transfers{channel, transfers});
  }
}

void MismatchDetector::check_transfers() {
  if (const auto found = transfer_check_.take_differences(); !found.empty()) {
    const auto& [sent, expected] = found.front();
    throw dispute_verdict(roster_, {0, expected, Channel::cuda_transfers},
                          {{{expected.root, roster_.rank, sent, expected}}});
  }
  for (const auto& [sent, expected] : part_check_.take_differences()) {
    const CallId call{0, {.kind = CollectiveKind::all_to_all_v, .type = expected.type}, Channel::cuda_calls};
    // The signatures cover the type.
    if (sent.type == expected.type) report_dispute(call, expected.root, sent, expected);
  }
}

}  // namespace weft
