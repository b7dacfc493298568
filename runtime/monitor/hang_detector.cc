#include "runtime/monitor/hang_detector.h"

#include "runtime/monitor/spread.h"
#include "support/log.h"

namespace weft {
namespace {

using std::chrono_literals::operator""ms;

constexpr auto kFirstQuestionAfter = 50ms;
constexpr auto kQuestionPeriod = 100ms;
constexpr auto kSuspicionLasts = 300ms;
// At the deadline, a rank that knows the culprit at first hand speaks first.
constexpr Seconds kSecondHandDelay{1};

// The user cannot count replayed calls as Weft does.
CallId as_worded(const HangDetector::Wait& wait) {
  CallId call = wait.call;
  if (wait.in == HangDetector::Wait::In::replay) call.sequence = 0;
  return call;
}

}  // namespace

HangDetector::HangDetector(Health& health, ControlChannel& channel)
    : health_(health), roster_(health.roster()), recorder_(health.recorder()), channel_(channel) {}

void HangDetector::set_device_wait(const std::optional<Wait>& wait) {
  const std::scoped_lock lock(mutex_);
  if (!wait) return device_wait_.reset();
  if (!device_wait_ || device_wait_->first != *wait)
    device_wait_.emplace(*wait, wait->timeout.value_or(health_.timeout()));
}

void HangDetector::serve() {
  while (const auto message = channel_.receive()) read(message->first, message->second);
  if (health_.failed()) return spread_verdict();

  liveness_.serve(channel_);
  mismatches_.compare();
  examine_device_wait();
  mismatches_.settle();
}

void HangDetector::read(int peer, const ControlMessage& message) {
  std::visit(Match{[&](const Question& question) { channel_.send(peer, answer_to(question.call)); },
                   [&](const Answer& answer) { hear_answer(peer, answer); },
                   [&](const control::Verdict& verdict) { health_.adopt(verdict.failure()); },
                   [&](const Signatures& batch) { mismatches_.hear(batch); },
                   [&](const Transfers& batch) { mismatches_.hear(peer, batch); },
                   [&](const DisputeIn& in) { mismatches_.hear_dispute(in.call, in.dispute); }},
             message);
}

Answer HangDetector::answer_to(const CallId& call) {
  Answer answer{.call = call, .presence = health_.presence()};
  if (!carries_calls(call.channel)) return answer;
  const std::optional<Collective> mine = recorder_.find(call.channel, call.sequence);
  answer.has_made_call = mine.has_value();
  answer.call.collective = mine.value_or(call.collective);
  answer.entered = recorder_.entered(call.channel);
  answer.replays_begun = replays_begun_;
  const Suspicion& suspicion = suspicions_[call.channel];
  if (running_time() - suspicion.at < kSuspicionLasts) answer.suspect = suspicion.suspect;
  return answer;
}

void HangDetector::hear_answer(int peer, const Answer& answer) {
  liveness_.hear(peer, answer);
  Lead& lead = leads_[{peer, answer.call.channel}];
  lead.answer = answer;
  lead.unanswered_since.reset();
  mismatches_.hear(peer, answer);
}

void HangDetector::examine_device_wait() {
  const std::scoped_lock lock(mutex_);
  if (!device_wait_) return;
  Wait wait = device_wait_->first;
  if (wait.call.channel == Channel::cuda_transfers && wait.in == Wait::In::nccl) {
    // That peer has not done its part, as if the wait were on a link.
    if (const std::optional<Collective> late =
            mismatches_.transfer_check(wait.call.channel).unmatched(wait.call.sequence))
      wait = {{wait.call.sequence, *late, Channel::cuda_transfers}, late->root};
  }
  examine(wait, device_wait_->second);
}

void HangDetector::examine(const Wait& wait, Deadline& stall) {
  if (mismatches_.is_settling()) return;
  Lead& lead = leads_[{wait.peer, wait.call.channel}];
  check_presence(wait, lead);

  const Clock::duration now = running_time();
  const Seconds waited = stall.waited();
  if (!lead.unanswered_since && now >= lead.next_question && waited >= kFirstQuestionAfter) {
    channel_.send(wait.peer, Question{wait.call});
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

void HangDetector::check_presence(const Wait& wait, Lead& lead) const {
  std::optional<ControlChannel::Departure> departure = channel_.departure(wait.peer);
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
    throw departure_verdict(roster_, wait.peer, departure->how, as_worded(wait), departure->evidence);
  }
}

// Replays and plain calls are in one order, so a peer that has begun fewer replays is behind too.
bool HangDetector::has_come_to(const Wait& wait, const Answer& answer) const {
  if (wait.call.channel != Channel::cuda_calls)
    return !wait.is_only_peer || answer.entered >= wait.call.sequence;
  return answer.replays_begun >= replays_begun_ &&
         (wait.in == Wait::In::replay || answer.entered >= wait.call.sequence);
}

Suspect HangDetector::suspect_of(const Wait& wait, const Lead& lead) const {
  if (lead.unanswered_since && running_time() - *lead.unanswered_since > kSilentAfter)
    return {.rank = wait.peer, .is_silent = true};
  if (!lead.answer || lead.answer->call.sequence != wait.call.sequence) return {};
  const Answer& answer = *lead.answer;
  if (answer.suspect && answer.suspect.rank != roster_.rank) return answer.suspect;
  return has_come_to(wait, answer) ? Suspect{} : Suspect{.rank = wait.peer, .entered = answer.entered};
}

Failure HangDetector::verdict_on(const Wait& wait, const Suspect& suspect, Seconds waited) {
  CallId missed = as_worded(wait);
  if (!suspect) return stall_verdict(health_, missed, {}, waited);
  if (suspect.is_silent && !roster_.is_local(suspect.rank))
    return silence_verdict(roster_, suspect.rank, missed, waited);
  // CUDA calls queue up, so the first one that the suspect has missed may be an earlier one.
  if (!suspect.is_silent && carries_calls(missed.channel) && wait.in != Wait::In::replay) {
    if (suspect.entered >= missed.sequence) {
      missed.sequence = 0;  // it has captured the call, but not replayed it
    } else if (const std::optional<Collective> call = recorder_.find(missed.channel, suspect.entered + 1)) {
      missed = {suspect.entered + 1, *call, missed.channel};
    }
  }
  return stall_verdict(health_, missed, {suspect.rank}, waited);
}

// Also to every rank that would see this one leave.
void HangDetector::spread_verdict() {
  if (roster_.is_one_host() || !health_.page().has_verdict() || std::exchange(has_spread_, true)) return;
  const std::optional<Failure> verdict = health_.page().verdict();
  if (!verdict) return;
  std::set<int> peers = channel_.contacts();
  peers.merge(ranks_to_tell(roster_));
  for (const int peer : peers) channel_.send(peer, control::Verdict::of(0, *verdict));
}

void HangDetector::say_farewell() {
  if (const std::optional<Failure> verdict = mismatches_.verdict_on_disputes(); verdict && !health_.failed())
    health_.record(*verdict);
  spread_verdict();
  if (!health_.failed()) mismatches_.send_last_calls();
  if (recorder_.entered(Channel::cuda_calls) > 0) {
    channel_.send((roster_.rank + roster_.size() - 1) % roster_.size(),
                  answer_to({.channel = Channel::cuda_calls}));
  }
  if (health_.presence() != Presence::aborted) return;
  for (const int peer : std::set(channel_.contacts())) {
    for (int channel = 0; channel < kChannelCount; ++channel)
      channel_.send(peer, answer_to({.channel = static_cast<Channel>(channel)}));
  }
}

}  // namespace weft
