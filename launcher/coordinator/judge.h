#pragma once

#include <set>

#include "launcher/coordinator/roster.h"
#include "launcher/verdict/diagnosis.h"

namespace weft::launcher {

// Gives each failed communicator one verdict, sends it to all of its ranks, and says each root cause once.
class Judge {
 public:
  using Say = std::function<void(const std::string& line)>;

  Judge(JobView& job, const Roster& roster, Say say) : job_(job), roster_(roster), say_(std::move(say)) {}

  // If the communicator has its verdict, sends it to the process.
  bool repeat_verdict(uint64_t communicator, int process) const;

  // Sends those that have been given since the last call.
  void hand_out_verdicts();

  // These need a fresh view. The process that asks gets an answer, even if it has not opened the
  // communicator.
  void rule_on(const Diagnosis& diagnosis, const control::Trouble& trouble, int asker);
  void rule_on_certain_failures(const Diagnosis& diagnosis);
  void explain(const Diagnosis& diagnosis, const control::Inquiry& inquiry, int asker) const;
  void warn_of_long_waits(const Diagnosis& diagnosis);
  // One for each root cause.
  std::vector<Judgement> explain_waits(const Diagnosis& diagnosis, Seconds least) const;

  // Another process is about to have its number. Fails the communicators that it was in, and forgets its
  // faults.
  void close_case(int process);

  // From now on ranks end because they were told to: they still get verdicts, but none is said or kept.
  void fall_silent() { silent_ = true; }
  void forget(uint64_t communicator) { verdict_of_.erase(communicator); }

  const std::vector<Judgement>& verdicts() const { return verdicts_; }
  // Whether a verdict has found the process stopped or late.
  bool holds_others_up(int process) const;

 private:
  std::optional<Finding> find_cause(const Diagnosis& diagnosis, const control::Trouble& trouble) const;
  Finding take_its_word(const control::Trouble& trouble) const;
  void pronounce(const Finding& finding, const control::Verdict& verdict);

  JobView& job_;
  const Roster& roster_;
  Say say_;
  std::map<uint64_t, control::Verdict> verdict_of_;
  std::vector<Delivery> unsent_;
  std::vector<Judgement> verdicts_;
  std::set<std::tuple<Cause, int, uint64_t>> said_;
  std::set<std::pair<std::string, std::vector<int>>> warned_;
  bool silent_ = false;
};

}  // namespace weft::launcher
