#include "launcher/coordinator/judge.h"

#include <algorithm>

#include "launcher/verdict/naming.h"
#include "support/text.h"

namespace weft::launcher {
namespace {

constexpr size_t kMostWaitsExplained = 32;
constexpr size_t kMostVerdictsKept = 1000;

// An exit may be a rank's normal end, which concerns only those who wait for it. These never are.
bool was_struck_down(const Process& process) {
  return process.condition == Process::Condition::unreachable || process.ending.starts_with("was ");
}

// A rank's own words do not say which of its unfinished calls they mean, but they describe it.
std::string labels_in(const control::Verdict& seen, const Member& culprit) {
  constexpr size_t kMostLabels = 2;
  std::vector<std::string> labels;
  for (const Call& call : culprit.calls) {
    const bool is_open =
        call.side == Side::cuda ? call.sequence > culprit.cuda.completed : call.completed_ns == 0;
    if (is_open && !call.label.empty() && labels.size() < kMostLabels &&
        std::ranges::count(labels, call.label) == 0 && seen.text.find(call.what) != std::string::npos)
      labels.push_back(call.label);
  }
  return labels.empty() ? "" : ". The call at fault was for " + join(labels, " or ");
}

}  // namespace

bool Judge::repeat_verdict(uint64_t communicator, int process) const {
  const auto found = verdict_of_.find(communicator);
  if (found != verdict_of_.end()) roster_.deliver({process}, found->second);
  return found != verdict_of_.end();
}

void Judge::hand_out_verdicts() {
  for (Delivery& delivery : std::exchange(unsent_, {}))
    roster_.deliver(delivery.processes, std::move(delivery.news));
}

void Judge::rule_on(const Diagnosis& diagnosis, const control::Trouble& trouble, int asker) {
  const uint64_t id = trouble.seen.communicator;
  const auto group = job_.groups.find(id);
  const bool is_member = group != job_.groups.end() && group->second.members.contains(trouble.rank);
  if (group != job_.groups.end() && !verdict_of_.contains(id)) {
    if (const std::optional<Finding> found = find_cause(diagnosis, trouble)) {
      pronounce(*found, word_verdict(job_, *found, id));
    } else {
      const Finding reported = take_its_word(trouble);
      pronounce(reported, {id, trouble.seen.code, reported.text, trouble.seen.culprit, trouble.seen.about});
    }
  }
  if (is_member) return;
  unsent_.push_back({{asker}, verdict_of_.contains(id) ? verdict_of_.at(id) : trouble.seen});
}

// Unset where the records add nothing to what the rank has seen.
std::optional<Finding> Judge::find_cause(const Diagnosis& diagnosis, const control::Trouble& trouble) const {
  const bool peer_left = trouble.seen.code == ErrorCode::peer_lost || trouble.seen.code == ErrorCode::aborted;
  if (!peer_left && trouble.seen.code != ErrorCode::timeout && trouble.seen.code != ErrorCode::mismatch)
    return std::nullopt;
  std::optional<Finding> best = diagnosis.certain_failure(trouble.seen.communicator);
  if (trouble.seen.code == ErrorCode::mismatch)
    return best && best->cause == Cause::mismatch ? best : std::nullopt;
  if (best) return best;

  const std::vector<Wait>& waits = diagnosis.waits(trouble.seen.communicator);
  const std::map<int, Member>& members = job_.groups.at(trouble.seen.communicator).members;
  const auto peer = members.find(trouble.seen.culprit);
  if (trouble.seen.code == ErrorCode::timeout) {
    for (const Wait& wait : waits) {
      Finding found = diagnosis.root_cause(wait);
      if (found.cause < (best ? best->cause : Cause::stuck)) best = std::move(found);
    }
    if (best && (best->cause != Cause::silent || peer == members.end())) return best;
    // A silent agent hides all its ranks, and the data path has shown which of them is at fault, if any.
    if (best && job_.process_of(peer->second).condition == Process::Condition::silent) return std::nullopt;
    const std::optional<Finding> link =
        diagnosis.broken_link(trouble.seen.communicator, trouble.rank, trouble.seen.culprit);
    return link ? link : best;
  }
  // One that has made no call may have given up its start-up because of another's end.
  if (peer == members.end() || !peer->second.has_made_a_call()) {
    if (std::optional<Finding> loss = diagnosis.loss_in_start_up(trouble.seen.communicator)) return loss;
  }
  if (peer == members.end()) return std::nullopt;
  const Member& member = peer->second;
  const Wait wait = waits.empty() ? Wait{trouble.seen.communicator} : waits.back();
  if (member.aborted || member.destroyed || job_.process_of(member).is_gone())
    return diagnosis.departure(member, wait);
  return diagnosis.broken_link(trouble.seen.communicator, trouble.rank, trouble.seen.culprit);
}

Finding Judge::take_its_word(const control::Trouble& trouble) const {
  const std::map<int, Member>& members = job_.groups.at(trouble.seen.communicator).members;
  Finding finding{.cause = trouble.seen.code == ErrorCode::mismatch ? Cause::mismatch : Cause::reported,
                  .at = {trouble.seen.communicator}};
  const std::string communicator = describe_communicator(job_, trouble.seen.communicator);
  finding.text = trouble.seen.about != Failure::About::process || trouble.seen.text.starts_with(communicator)
                     ? trouble.seen.text
                     : fmt::format("in {}: {}", communicator, trouble.seen.text);
  if (const auto culprit = members.find(trouble.seen.culprit); culprit != members.end()) {
    finding.processes = {culprit->second.process};
    finding.text += labels_in(trouble.seen, culprit->second);
    if (const std::string gpu = describe_gpu(culprit->second); !gpu.empty())
      finding.text += fmt::format(". The rank at fault uses {}", gpu);
  }
  return finding;
}

// Communicators with a waiting call come first, since only the first verdict on a cause is said.
void Judge::rule_on_certain_failures(const Diagnosis& diagnosis) {
  for (const auto& [id, group] : job_.groups) {
    const std::optional<Finding> found = group.failure ? std::nullopt : diagnosis.certain_failure(id);
    if (found) pronounce(*found, word_verdict(job_, *found, id));
  }
  for (const auto& [id, group] : job_.groups) {
    std::optional<Finding> found;
    for (const auto& [rank, member] : group.members) {
      if (group.failure || member.destroyed || !was_struck_down(job_.process_of(member))) continue;
      keep_best(found, diagnosis.departure(member, {id}));
    }
    if (found) pronounce(*found, word_verdict(job_, *found, id));
  }
}

void Judge::close_case(int process) {
  const Diagnosis diagnosis(job_);
  for (const auto& [id, group] : job_.groups) {
    for (const auto& [rank, member] : group.members) {
      if (group.failure || member.destroyed || member.process != process) continue;
      const Finding found = diagnosis.departure(member, {id});
      pronounce(found, word_verdict(job_, found, id));
    }
  }
  hand_out_verdicts();
  std::erase_if(said_, [&](const auto& entry) { return std::get<int>(entry) == process; });
}

void Judge::explain(const Diagnosis& diagnosis, const control::Inquiry& inquiry, int asker) const {
  control::Explanation answer{inquiry.rank, {inquiry.communicator}};
  const auto group = job_.groups.find(inquiry.communicator);
  if (group != job_.groups.end() && group->second.members.contains(inquiry.rank)) {
    if (const std::optional<Finding> found = diagnosis.hold_up_of(group->second.members.at(inquiry.rank)))
      answer.found = word_verdict(job_, *found, inquiry.communicator, "the timeout of this wait");
  }
  answer.found.code = ErrorCode::timeout;
  roster_.deliver({asker}, answer);
}

void Judge::pronounce(const Finding& finding, const control::Verdict& verdict) {
  Group& group = job_.groups.at(verdict.communicator);
  group.failure = finding;
  verdict_of_[verdict.communicator] = verdict;

  // A process dies once, whatever it was a member of; but it may err in many communicators.
  const bool is_about_calls = finding.cause == Cause::mismatch || finding.cause == Cause::reported;
  bool is_new = false;
  for (const int process : finding.processes.empty() ? std::vector{-1} : finding.processes) {
    is_new |= said_.emplace(finding.cause, process, is_about_calls ? finding.at.communicator : 0).second;
  }
  if (is_new && !silent_) {
    if (verdicts_.size() == kMostVerdictsKept) verdicts_.erase(verdicts_.begin() + 1);
    verdicts_.push_back(word_judgement(job_, finding));
    say_("verdict: " + verdicts_.back().text);
  }

  std::set<int> processes;
  for (const auto& [rank, member] : group.members) processes.insert(member.process);
  unsent_.push_back({{processes.begin(), processes.end()}, verdict});
}

std::vector<Judgement> Judge::explain_waits(const Diagnosis& diagnosis, Seconds least) const {
  std::vector<Wait> waits = diagnosis.long_waits(least);
  waits.resize(std::min(waits.size(), kMostWaitsExplained));
  std::vector<Judgement> explained;
  std::set<std::pair<Cause, std::set<int>>> seen;
  for (const Wait& wait : waits) {
    const Finding found = diagnosis.root_cause(wait);
    if (seen.emplace(found.cause, std::set(found.processes.begin(), found.processes.end())).second) {
      explained.push_back(word_judgement(job_, found));
    }
  }
  return explained;
}

void Judge::warn_of_long_waits(const Diagnosis& diagnosis) {
  const auto earlier = std::exchange(warned_, {});
  for (const Judgement& wait : explain_waits(diagnosis, Deadline::kWarningAfter)) {
    const auto& key = *warned_.emplace(wait.cause, wait.processes).first;
    if (!earlier.contains(key) && !silent_) say_("warning: " + wait.text);
  }
}

bool Judge::holds_others_up(int process) const {
  return std::ranges::any_of(std::array{Cause::stopped, Cause::late, Cause::stream},
                             [&](Cause cause) { return said_.contains({cause, process, 0}); });
}

}  // namespace weft::launcher
