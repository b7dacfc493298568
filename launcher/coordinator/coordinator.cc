#include "launcher/coordinator/coordinator.h"

#include <algorithm>

#include "control/settings.h"
#include "support/codec.h"

namespace weft::launcher {
namespace {

using Condition = Process::Condition;

// Ranks are never many calls apart, except in what they have enqueued; agents add the oldest unfinished call.
constexpr int kFewCalls = 8;
constexpr int kAllCalls = control::kCallsShown;

constexpr Seconds kSurveyLimit{2};
constexpr Seconds kBetweenStallSurveys{0.5};
constexpr Seconds kBetweenRecords{10};
constexpr Seconds kWaitWorthShowing{1};
constexpr size_t kMostClosedFailures = 16;

}  // namespace

Coordinator::Coordinator(Hub& hub, JobDirectory& directory, Options options)
    : hub_(hub),
      directory_(directory),
      options_(std::move(options)),
      roster_([&hub](int agent, const Downward& message) { hub.send(agent, message); }),
      exchanges_(roster_, options_.processes),
      shrinks_(job_, roster_, exchanges_),
      restores_(job_, roster_, exchanges_, options_.processes, options_.replace),
      judge_(job_, roster_, options_.say),
      outages_(job_, roster_, {process_settings().host_timeout, process_settings().timeout}, options_.say),
      next_record_(kBetweenRecords / 5) {}

void Coordinator::handle(Hub::Arrival arrival) {
  const int stream = arrival.stream;
  if (std::holds_alternative<Hangup>(arrival.content)) return lose(stream, false);
  if (const auto* outage = std::get_if<Outage>(&arrival.content)) return miss(stream, *outage);
  if (std::holds_alternative<Reconnected>(arrival.content)) {
    outages_.end(stream, true);
    return survey(kFewCalls);
  }
  auto& message = std::get<Upward>(arrival.content);
  if (const auto* hello = std::get_if<Hello>(&message)) return greet(stream, *hello);
  if (const auto* query = std::get_if<Query>(&message)) {
    return survey(query->all_calls ? kAllCalls : kFewCalls,
                  [this, stream](const Diagnosis& diagnosis) { hub_.send(stream, record(diagnosis)); });
  }
  if (!agents_.contains(stream)) return;
  std::visit(Match{
                 [&](Report& report) { absorb(stream, std::move(report)); },
                 [&](Relayed& relayed) { serve(relayed.process, std::move(relayed.request)); },
                 [&](Stalled&) { stall_pending_ = true; },
                 [&](Terminated&) { note_termination({}); },
                 [&](Goodbye&) { agents_[stream].is_leaving = true; },
                 [](auto&) {},
             },
             message);
}

void Coordinator::greet(int agent, const Hello& hello) {
  if (hello.version != control::kProtocolVersion)
    return hub_.send(agent, Refusal{"it is of another version of Weft"});
  agents_[agent] = {hello.host};
}

void Coordinator::absorb(int agent, Report report) {
  if (report.survey != 0 && report.survey == survey_number_) unanswered_.erase(agent);
  for (const NicUsage& nic : report.nics) {
    job_.nics[{nic.host, nic.name}] = nic;
    if (const auto sender = agents_.find(agent); sender != agents_.end())
      sender->second.nics.insert({nic.host, nic.name});
  }
  bool ended_as_a_member = false;
  for (Member& member : report.members) {
    const uint64_t communicator = member.communicator;
    const bool destroyed = member.destroyed;
    ended_as_a_member |= !destroyed && !report.processes.empty() && report.processes.front().is_gone();
    const int process = member.process;
    const auto known = job_.groups.find(communicator);
    const bool is_new = known == job_.groups.end() || !known->second.members.contains(member.rank);
    job_.update(std::move(member));
    const Group& group = job_.groups.at(communicator);
    if (std::ssize(group.members) == group.size) lineups_.erase(communicator);
    if (is_new) judge_.repeat_verdict(communicator, process);
    if (destroyed) forget_if_closed(communicator);
  }
  for (Process& process : report.processes) {
    roster_.assign(process.id, agent);
    absorb(std::move(process));
  }
  if (ended_as_a_member && report.survey == 0) survey(kFewCalls);
}

void Coordinator::absorb(Process process) {
  Process& known = job_.processes[process.id];
  const bool is_replacement = process.generation > known.generation;
  const bool had_exited = known.status != Process::kNoStatus && !is_replacement;
  if (is_replacement) judge_.close_case(process.id);
  // Or a script has started its next program under the same rank.
  if (is_replacement || (known.condition == Condition::ended && !process.is_gone())) {
    exchanges_.expect_again(process.id);
    for (auto& [id, group] : job_.groups) {
      for (auto& [rank, member] : group.members) member.destroyed |= member.process == process.id;
    }
  }
  known = std::move(process);
  const bool has_exited = known.status != Process::kNoStatus;
  if (options_.supervised ? has_exited : known.is_gone()) {
    exchanges_.give_up_on(control::kJobScope, known.id,
                          known.ending.empty() ? "died or exited" : known.ending);
  }
  if (known.is_gone()) note_losses_in_start_up();
  if (has_exited && !had_exited && options_.on_exit) options_.on_exit(known);
}

// The first to go is entered as a member, so that a verdict can name it. Those that follow are its victims.
void Coordinator::note_losses_in_start_up() {
  std::erase_if(lineups_, [&](const auto& entry) {
    const auto& [communicator, processes] = entry;
    const auto lost = std::ranges::find_if(
        processes, [&](int id) { return job_.processes.contains(id) && job_.processes.at(id).is_gone(); });
    if (lost == processes.end()) return false;
    const auto rank = static_cast<int>(lost - processes.begin());
    const auto group = job_.groups.find(communicator);
    if (group == job_.groups.end() || !group->second.members.contains(rank)) {
      job_.update({.communicator = communicator,
                   .size = static_cast<int>(processes.size()),
                   .rank = rank,
                   .process = *lost});
    }
    survey(kFewCalls);
    return true;
  });
}

void Coordinator::serve(int process, control::Request request) {
  const auto rule_on = [&](const control::Trouble& trouble) {
    // The rank's own words are about a CUDA call that may be far behind the last one that was seen to end.
    const bool needs_all =
        trouble.seen.about == Failure::About::cuda_call &&
        (trouble.seen.code == ErrorCode::mismatch || trouble.seen.code == ErrorCode::not_finite);
    survey(needs_all ? kAllCalls : kFewCalls, [this, trouble, process](const Diagnosis& diagnosis) {
      judge_.rule_on(diagnosis, trouble, process);
    });
  };
  std::visit(Match{
                 [&](control::Entry& entry) { exchanges_.add(process, std::move(entry)); },
                 [&](control::Answers& answers) { exchanges_.hand_out(answers); },
                 [&](control::WhoIsMissing& question) { exchanges_.answer(process, question); },
                 [&](control::Trouble& trouble) {
                   if (!judge_.repeat_verdict(trouble.seen.communicator, process)) rule_on(trouble);
                 },
                 [&](control::Lineup& lineup) {
                   const auto group = job_.groups.find(lineup.communicator);
                   if (group != job_.groups.end() && group->second.failure) return;
                   lineups_.try_emplace(lineup.communicator, std::move(lineup.processes));
                   note_losses_in_start_up();
                 },
                 [&](control::Silence& silence) {
                   outages_.hear(silence);
                   const auto group = job_.groups.find(silence.communicator);
                   if (silence.is_broken && group != job_.groups.end())
                     group->second.breaks.try_emplace({process, silence.peer}, std::move(silence.evidence));
                 },
                 [&](control::Shrink& shrink) {
                   shrink.restores ? restores_.add(process, shrink) : shrinks_.add(process, shrink);
                   const auto group = job_.groups.find(shrink.communicator);
                   if (group == job_.groups.end() || group->second.failure) return;
                   rule_on({shrink.rank,
                            {shrink.communicator, ErrorCode::aborted,
                             fmt::format("rank {} called weft_{}", shrink.rank,
                                         shrink.restores ? "restore" : "shrink"),
                             shrink.rank}});
                 },
                 [&](control::WentOn&) { shrinks_.note_going_on(process); },
                 [&](control::Inquiry& inquiry) {
                   survey(kFewCalls, [this, inquiry, process](const Diagnosis& diagnosis) {
                     judge_.explain(diagnosis, inquiry, process);
                   });
                 },
             },
             request);
}

void Coordinator::miss(int agent, Outage outage) {
  if (!agents_.contains(agent)) return;
  outage.began_in_silence &= !options_.loopback_only;  // the agent was only stopped, then
  outages_.begin(agent, agents_.at(agent).host, outage);
  outage_pause_ = Deadline(Seconds(0));
}

void Coordinator::review_outages() {
  std::erase_if(orphans_, [&](int agent) {
    if (outages_.was_closed(agent)) lose(agent, false);
    return !agents_.contains(agent);
  });
  using Hope = Outages::Hope;
  const bool some_answer = agents_.size() > outages_.count();
  // A coordinator that an agent hosts stays only for the hosts that answer.
  const Hope hope = starter_has_ended_      ? Hope::starter_has_ended
                    : waits_at_termination_ ? Hope::job_is_ending
                    : some_answer           ? Hope::hosts_answer
                    : options_.supervised   ? Hope::no_host_answers
                                            : Hope::nobody_to_stay_for;
  for (const auto& [agent, unreachable] : outages_.review(hope)) {
    hub_.send(agent, Refusal{"it has given this host up as lost"});
    lose(agent, unreachable);
  }
}

void Coordinator::lose(int agent, bool unreachable) {
  const auto lost = agents_.extract(agent);
  if (!lost) return;
  for (const auto& key : lost.mapped().nics) {
    NicUsage& nic = job_.nics.at(key);
    nic.backlogs.clear();
    nic.send_rate = nic.receive_rate = 0;
  }
  outages_.end(agent, false);
  unanswered_.erase(agent);
  const std::vector<int> processes = roster_.dismiss(agent);
  if (options_.on_loss) options_.on_loss(agent, processes.size(), unreachable);
  for (const int id : processes) {
    Process process = job_.processes.at(id);
    if (options_.supervised ? process.status != Process::kNoStatus : process.is_gone()) continue;
    process.condition = unreachable           ? Condition::unreachable
                        : options_.supervised ? Condition::ended
                                              : Condition::silent;
    if (process.is_gone())
      process.ending =
          unreachable ? "is on a host that cannot be reached" : "was lost with its host's supervisor";
    if (options_.supervised) process.status = 1;
    absorb(std::move(process));
    survey(kFewCalls);
  }
}

// Those that failed stay a while, for the record.
void Coordinator::forget_if_closed(uint64_t communicator) {
  const Group& group = job_.groups.at(communicator);
  const auto is_closed = [&](const auto& entry) {
    return entry.second.destroyed || (group.failure && job_.process_of(entry.second).is_gone());
  };
  if (std::ssize(group.members) < group.size || !std::ranges::all_of(group.members, is_closed)) return;
  if (group.failure) {
    if (std::ranges::count(closed_failures_, communicator) == 0) closed_failures_.push_back(communicator);
    if (closed_failures_.size() <= kMostClosedFailures) return;
    communicator = closed_failures_.front();
    closed_failures_.pop_front();
  }
  shrinks_.forget(communicator);
  restores_.forget(communicator);
  judge_.forget(communicator);
  job_.groups.erase(communicator);
}

void Coordinator::advance() {
  if (outage_pause_.expired() || starter_has_ended_) {
    outage_pause_ = Deadline(kTick / 2);
    review_outages();
  }
  if (stall_pending_ && stall_pause_.expired()) {
    stall_pending_ = false;
    stall_pause_ = Deadline(kBetweenStallSurveys);
    survey(kFewCalls, [this](const Diagnosis& diagnosis) { judge_.warn_of_long_waits(diagnosis); });
  }
  if (options_.loopback_only && next_record_.expired()) {
    next_record_ = Deadline(kBetweenRecords);
    survey(kAllCalls, [this](const Diagnosis& diagnosis) { directory_.write(record(diagnosis)); });
  }
  for (;;) {
    const auto is_absent = [&](int agent) { return outages_.has(agent); };
    if (survey_deadline_ && (std::ranges::all_of(unanswered_, is_absent) || survey_deadline_->expired()))
      conclude_survey();
    if (survey_deadline_ || wanted_.calls == 0) break;
    under_way_ = std::exchange(wanted_, {});
    survey_deadline_.emplace(kSurveyLimit);
    ++survey_number_;
    for (const auto& [agent, attendee] : agents_) {
      if (attendee.is_leaving) continue;
      unanswered_.insert(agent);
      if (!outages_.has(agent)) hub_.send(agent, Survey{survey_number_, under_way_.calls});
    }
  }
  shrinks_.review();
  restores_.review();
}

void Coordinator::survey(int calls, Task task) {
  wanted_.calls = std::max(wanted_.calls, calls);
  if (task) wanted_.tasks.push_back(std::move(task));
}

void Coordinator::conclude_survey() {
  survey_deadline_.reset();
  for (auto& [id, process] : job_.processes) {
    if (!process.is_gone() && unanswered_.contains(roster_.agent_of(id)))
      process.condition = Condition::silent;
  }
  unanswered_.clear();
  const Diagnosis diagnosis(job_);
  judge_.rule_on_certain_failures(diagnosis);
  for (const Task& task : std::exchange(under_way_, {}).tasks) task(diagnosis);
  // A rank may end the moment that it has its verdict, and another launcher then kills this process. So the
  // last few calls are saved first, and all of them follow.
  if (std::exchange(verdicts_saved_, judge_.verdicts().size()) != judge_.verdicts().size()) {
    save(diagnosis);
    survey(kAllCalls, [this](const Diagnosis& later) { save(later); });
  }
  judge_.hand_out_verdicts();
}

void Coordinator::note_termination(std::function<void()> next) {
  survey(kAllCalls, [this, next = std::move(next)](const Diagnosis& diagnosis) {
    if (!waits_at_termination_) {
      waits_at_termination_ = judge_.explain_waits(diagnosis, kWaitWorthShowing);
      for (const Judgement& wait : *waits_at_termination_)
        options_.say("when the job was told to end: " + wait.text);
      judge_.fall_silent();
      save(diagnosis);
    }
    if (next) next();
  });
}

JobRecord Coordinator::record(const Diagnosis& diagnosis) const {
  JobRecord record{.id = directory_.id(),
                   .command = options_.command,
                   .state = "running",
                   .started_ns = started_ns_,
                   .taken_ns = now_ns(),
                   .verdicts = judge_.verdicts()};
  record.waits =
      waits_at_termination_ ? *waits_at_termination_ : judge_.explain_waits(diagnosis, kWaitWorthShowing);
  for (const auto& [id, process] : job_.processes) record.processes.push_back(process);
  for (const auto& [id, group] : job_.groups) {
    for (const auto& [rank, member] : group.members) record.members.push_back(member);
  }
  for (const auto& [key, nic] : job_.nics) record.nics.push_back(nic);
  return record;
}

void Coordinator::save(const Diagnosis& diagnosis) {
  JobRecord saved = record(diagnosis);
  saved.state = waits_at_termination_ ? "terminated" : "failed";
  if (!saved.members.empty()) directory_.keep(saved);
}

void Coordinator::finish(bool failed) {
  // Where nobody collects statuses, a job that was killed from outside shows by its unfinished calls.
  for (const auto& [id, group] : job_.groups) {
    for (const auto& [rank, member] : group.members) {
      failed |= !options_.supervised && !member.destroyed && !member.aborted &&
                member.host.entered > member.host.completed;
    }
  }
  if (!failed && judge_.verdicts().empty() && !waits_at_termination_) return;
  JobRecord last = record(Diagnosis(job_));
  const bool went_on = !left_behind().empty() || std::ranges::any_of(last.processes, &Process::generation);
  last.state = waits_at_termination_ ? "terminated" : !failed && went_on ? "recovered" : "failed";
  if (!last.members.empty() && directory_.keep(last))
    options_.say("the last calls are saved: weft status " + last.id);
}

}  // namespace weft::launcher
