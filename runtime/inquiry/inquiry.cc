#include "runtime/inquiry/inquiry.h"

#include "runtime/inquiry/spread.h"
#include "support/log.h"

namespace weft {
namespace {

using std::chrono_literals::operator""ms;

constexpr auto kFirstQuestionAfter = 50ms;
constexpr auto kQuestionPeriod = 100ms;
constexpr auto kSilentAfter = 600ms;
constexpr auto kSuspicionLasts = 300ms;
// A peer may have left because of a verdict that is still on its way here.
constexpr auto kVerdictTravels = 150ms;
// At the deadline, a rank that knows the culprit at first hand speaks first.
constexpr Seconds kSecondHandDelay{1};
constexpr Seconds kDisputesTravel{1};
// Those of a CUDA call all come from one audit, and NCCL may have completed the call.
constexpr Seconds kAuditedDisputesTravel{0.25};

// The user cannot count replayed calls as Weft does.
CallId as_worded(const Inquiry::Wait& wait) {
  CallId call = wait.call;
  if (wait.in == Inquiry::Wait::In::replay) call.sequence = 0;
  return call;
}

}  // namespace

Inquiry::Inquiry(Health& health, Mesh& mesh) : health_(health), roster_(health.roster()), mesh_(mesh) {}

void Inquiry::set_device_wait(const std::optional<Wait>& wait) {
  const std::scoped_lock lock(mutex_);
  if (!wait) return device_wait_.reset();
  if (!device_wait_ || device_wait_->first != *wait)
    device_wait_.emplace(*wait, wait->timeout.value_or(health_.timeout()));
}

void Inquiry::serve() {
  while (const std::optional<Mesh::Letter> letter = mesh_.next_letter())
    read(letter->peer, from_bytes<Notice>(letter->bytes),
         std::string_view(letter->bytes).substr(sizeof(Notice)));
  if (health_.failed()) return spread_verdict();

  run_audits();
  send_transfers_for_audit();
  audit_transfers();
  examine_device_wait();
  if (!roll_call_ && disputes_ && disputes_->patience.expired())
    throw dispute_verdict(roster_, disputes_->call, disputes_->heard);
  if (!roll_call_) return;
  if (const std::optional<Failure> verdict = roll_call_->verdict()) throw *verdict;
  for (const int peer : roll_call_->due()) send(peer, {Notice::Kind::question, roll_call_->call()});
}

void Inquiry::send(int peer, const Notice& notice, std::string_view tail) {
  mesh_.send_letter(peer, to_bytes(notice).append(tail));
}

void Inquiry::read(int peer, const Notice& notice, std::string_view tail) {
  switch (notice.kind) {
    case Notice::Kind::question: return send(peer, answer_to(notice.call));
    case Notice::Kind::answer: return hear_answer(peer, notice);
    case Notice::Kind::verdict: return health_.adopt({notice.code, std::string(tail), notice.suspect.rank});
    case Notice::Kind::audit:
      return (notice.call.channel == Channel::cuda_calls ? call_audit_ : replay_audit_)
          .receive({notice.call.sequence, std::string(tail)});
    case Notice::Kind::dispute: return hear_dispute(notice.call, from_bytes<Dispute>(tail));
    case Notice::Kind::transfer_audit: return transfer_audit(notice.call.channel).receive(peer, tail);
  }
}

Notice Inquiry::answer_to(const CallId& call) {
  Notice answer{.kind = Notice::Kind::answer, .call = call, .presence = health_.presence()};
  if (!carries_calls(call.channel)) return answer;
  const std::optional<Collective> mine = log(call.channel).find(call.sequence);
  answer.has_made_call = mine.has_value();
  answer.call.collective = mine.value_or(call.collective);
  answer.entered = log(call.channel).entered();
  answer.replays_begun = replays_begun_;
  const Suspicion& suspicion = suspicions_[call.channel];
  if (running_time() - suspicion.at < kSuspicionLasts) answer.suspect = suspicion.suspect;
  return answer;
}

void Inquiry::hear_answer(int peer, const Notice& answer) {
  const CallId& theirs = answer.call;
  Lead& lead = leads_[{peer, theirs.channel}];
  lead.answer = answer;
  lead.unanswered_since.reset();
  if (!answer.has_made_call) return;
  CallId mine = theirs;
  mine.collective = log(theirs.channel).find(theirs.sequence).value_or(theirs.collective);
  if (mine != theirs) report_mismatch(mine, peer, theirs);
  if (roll_call_ && roll_call_->call() == mine) roll_call_->hear({peer, theirs.collective});
}

void Inquiry::report_mismatch(const CallId& mine, int peer, CallId theirs) {
  // A message of that call has the count of its own part, which is not in the signature.
  if (theirs.collective.kind == CollectiveKind::all_to_all_v) theirs.collective.count = 0;
  if (mine.sequence != theirs.sequence) throw out_of_step_verdict(roster_, mine, peer, theirs);
  if (roll_call_ && roll_call_->call().channel == mine.channel &&
      roll_call_->call().sequence <= mine.sequence)
    return;
  roll_call_.emplace(roster_, mine, Witness{peer, theirs.collective});
}

void Inquiry::report_dispute(const CallId& call, int peer, uint64_t sent, uint64_t expected) {
  const Dispute dispute{peer, roster_.rank, sent, expected};
  // Two of this rank's tell the others all that more would.
  if (disputes_ && std::ranges::count(disputes_->heard, roster_.rank, &Dispute::receiver) >= 2) return;
  hear_dispute(call, dispute);
  for (int rank = 0; rank < roster_.size(); ++rank) {
    if (rank != roster_.rank) send(rank, {Notice::Kind::dispute, call}, to_bytes(dispute));
  }
}

void Inquiry::hear_dispute(const CallId& call, const Dispute& dispute) {
  if (!disputes_)
    disputes_ = {call,
                 Deadline(call.channel == Channel::cuda_calls ? kAuditedDisputesTravel : kDisputesTravel)};
  if (disputes_->call == call) disputes_->heard.push_back(dispute);
}

void Inquiry::run_audits() {
  if (roster_.size() == 1) return;
  run_audit(call_audit_);
  run_audit(replay_audit_);
}

void Inquiry::run_audit(Audit& audit) {
  for (Audit::Batch batch; !(batch = audit.next_batch(Mesh::kMaxLetterBytes - sizeof(Notice))).calls.empty();)
    send((roster_.rank + 1) % roster_.size(),
         {Notice::Kind::audit, {.sequence = batch.first, .channel = audit.channel()}}, batch.calls);
  const std::optional<CallId> theirs = audit.find_difference();
  if (!theirs) return;
  CallId mine = *theirs;
  mine.collective = log(audit.channel()).find(theirs->sequence).value_or(theirs->collective);
  if (mine != *theirs) report_mismatch(mine, (roster_.rank + roster_.size() - 1) % roster_.size(), *theirs);
}

void Inquiry::send_transfers_for_audit() {
  for (const Channel channel : {Channel::cuda_calls, Channel::cuda_transfers}) {
    TransferAudit& audit = transfer_audit(channel);
    for (const auto& [peer, transfers] : audit.take_batches(Mesh::kMaxLetterBytes - sizeof(Notice))) {
      peer == roster_.rank ? audit.receive(peer, transfers)
                           : send(peer, {Notice::Kind::transfer_audit, {.channel = channel}}, transfers);
    }
  }
}

void Inquiry::audit_transfers() {
  if (const auto found = transfer_audit_.take_differences(); !found.empty()) {
    const auto& [sent, expected] = found.front();
    throw transfer_verdict(roster_, {0, expected, Channel::cuda_transfers}, expected.root, sent, expected);
  }
  for (const auto& [sent, expected] : part_audit_.take_differences()) {
    const CallId call{0, {.kind = CollectiveKind::all_to_all_v, .type = expected.type}, Channel::cuda_calls};
    // The signatures cover the type.
    if (sent.type == expected.type) report_dispute(call, expected.root, sent.count, expected.count);
  }
}

void Inquiry::examine_device_wait() {
  const std::scoped_lock lock(mutex_);
  if (!device_wait_) return;
  Wait wait = device_wait_->first;
  if (wait.call.channel == Channel::cuda_transfers && wait.in == Wait::In::nccl) {
    // That peer has not done its part, as if the wait were on a link.
    if (const std::optional<Collective> late = transfer_audit_.unmatched(wait.call.sequence))
      wait = {{wait.call.sequence, *late, Channel::cuda_transfers}, late->root};
  }
  examine(wait, device_wait_->second);
}

void Inquiry::examine(const Wait& wait, Deadline& stall) {
  if (roll_call_ || disputes_) return;
  Lead& lead = leads_[{wait.peer, wait.call.channel}];
  check_presence(wait, lead);

  const Clock::duration now = running_time();
  const Seconds waited = stall.waited();
  if (!lead.unanswered_since && now >= lead.next_question && waited >= kFirstQuestionAfter) {
    send(wait.peer, {Notice::Kind::question, wait.call});
    lead.unanswered_since = now;
    lead.next_question = now + kQuestionPeriod + std::chrono::duration_cast<Clock::duration>(waited / 64);
  }

  const Suspect suspect = suspect_of(wait, lead);
  if (suspect) suspicions_[wait.call.channel] = {suspect, now};
  const bool first_hand = suspect.rank == wait.peer;
  if (waited >= stall.limit() + (first_hand ? Seconds(0) : kSecondHandDelay))
    throw verdict_on(wait, suspect, waited);
  if (!first_hand || !stall.warning_due()) return;
  const Failure verdict = verdict_on(wait, suspect, waited);
  // Agents do not see CUDA transfers.
  wait.call.channel == Channel::cuda_transfers ? warn("{}", verdict.what()) : warn_of_stall(health_, verdict);
}

void Inquiry::check_presence(const Wait& wait, Lead& lead) const {
  std::optional<Mesh::Departure> departure = mesh_.departure(wait.peer);
  if (lead.answer && lead.answer->presence == Presence::aborted) departure = {Presence::aborted};
  if (!departure) return;
  // It has done its part, and this rank's GPU is still at work.
  if (departure->how == Presence::destroyed && wait.in != Wait::In::link &&
      (!carries_calls(wait.call.channel) || (lead.answer && has_come_to(wait, *lead.answer)))) {
    return;
  }
  // Never at first sight: its last messages may have come since the caller looked.
  const Clock::duration now = running_time();
  if (!lead.gone_since) {
    lead.gone_since = now;
  } else if (now - *lead.gone_since >= kVerdictTravels) {
    throw departure_verdict(roster_[wait.peer], departure->how, as_worded(wait), departure->evidence);
  }
}

// Replays and plain calls are in one order, so a peer that has begun fewer replays is behind too.
bool Inquiry::has_come_to(const Wait& wait, const Notice& answer) const {
  if (wait.call.channel != Channel::cuda_calls)
    return !wait.is_only_peer || answer.entered >= wait.call.sequence;
  return answer.replays_begun >= replays_begun_ &&
         (wait.in == Wait::In::replay || answer.entered >= wait.call.sequence);
}

Suspect Inquiry::suspect_of(const Wait& wait, const Lead& lead) const {
  if (lead.unanswered_since && running_time() - *lead.unanswered_since > kSilentAfter)
    return {.rank = wait.peer, .is_silent = true};
  if (!lead.answer || lead.answer->call.sequence != wait.call.sequence) return {};
  const Notice& answer = *lead.answer;
  if (answer.suspect && answer.suspect.rank != roster_.rank) return answer.suspect;
  return has_come_to(wait, answer) ? Suspect{} : Suspect{.rank = wait.peer, .entered = answer.entered};
}

Failure Inquiry::verdict_on(const Wait& wait, const Suspect& suspect, Seconds waited) {
  CallId missed = as_worded(wait);
  if (!suspect) return stall_verdict(health_, missed, {}, waited);
  if (suspect.is_silent && !roster_.is_local(suspect.rank))
    return silence_verdict(roster_[suspect.rank], missed, waited);
  // CUDA calls queue up, so the first one that the suspect has missed may be an earlier one.
  if (!suspect.is_silent && carries_calls(missed.channel) && wait.in != Wait::In::replay) {
    if (suspect.entered >= missed.sequence) {
      missed.sequence = 0;  // it has captured the call, but not replayed it
    } else if (const std::optional<Collective> call = log(missed.channel).find(suspect.entered + 1)) {
      missed = {suspect.entered + 1, *call, missed.channel};
    }
  }
  return stall_verdict(health_, missed, {&suspect.rank, 1}, waited);
}

// Also to every rank that would see this one leave.
void Inquiry::spread_verdict() {
  if (roster_.is_one_host() || !health_.page().has_verdict() || std::exchange(has_spread_, true)) return;
  const std::optional<Failure> verdict = health_.page().verdict();
  if (!verdict) return;
  std::set<int> peers = mesh_.contacts();
  peers.merge(ranks_to_tell(roster_));
  for (const int peer : peers) mesh_.send_letter(peer, letter_with(*verdict));
}

void Inquiry::say_farewell() {
  spread_verdict();
  if (!health_.failed()) send_transfers_for_audit();
  if (cuda_log_.entered() > 0) {
    if (!health_.failed()) run_audits();
    send((roster_.rank + roster_.size() - 1) % roster_.size(), answer_to({.channel = Channel::cuda_calls}));
  }
  if (health_.presence() != Presence::aborted) return;
  for (const int peer : std::set(mesh_.contacts())) {
    for (int channel = 0; channel < kChannelCount; ++channel)
      send(peer, answer_to({.channel = static_cast<Channel>(channel)}));
  }
}

}  // namespace weft
