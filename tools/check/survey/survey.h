// Rank 0's side of a check: decides what to measure, round by round. It acts only through a RunRound, so a
// test can put a simulated fabric behind it.
#pragma once

#include <string_view>

#include "support/deadline.h"
#include "tools/check/results.h"

namespace weft::checking {

struct SurveyOptions {
  Seconds budget{300};
  double stream_seconds = 0.15;
  bool all_pairs = false;  // also among many hosts
  unsigned seed = 0;       // of the sample
  // Before each round. `total` is 0 where it is not known.
  std::function<void(std::string_view stage, int round, int total)> progress = [](std::string_view, int,
                                                                                  int) {};
  // After each round. If it is true, that round is dropped and the pass ends.
  std::function<bool()> is_interrupted = [] { return false; };
};

// One pass over everything.
Measurements survey(const Layout& layout, const Standards& standards, const SurveyOptions& options,
                    const RunRound& run_round);

// What the stages of a pass share.
class Survey {
 public:
  Survey(const Layout& its_layout, const Standards& its_standards, const SurveyOptions& its_options,
         const RunRound& run_round);

  // Keeps count, and notes the ranks that are lost.
  std::vector<Outcome> run(const std::vector<Task>& tasks);
  // False, which the results then tell, once the budget is spent.
  bool may_start(std::string_view stage, int round = 1, int total = 0);
  Seconds time_left() const { return deadline_.limit() - deadline_.waited(); }
  // None of its ranks is lost.
  bool is_present(int host) const { return present_[host]; }

  const Layout& layout;
  const Standards& standards;
  const SurveyOptions& options;
  Measurements measured;

 private:
  const RunRound& run_round_;
  Deadline deadline_;
  std::vector<bool> present_;
};

inline bool is_unmeasured(const Figure& figure) { return figure.value == 0 && figure.error.empty(); }

// The stages.
void survey_hosts(Survey& survey);
void survey_rails(Survey& survey, bool from_gpu);
void survey_all_reduce(Survey& survey);

// Gives each group of `group` consecutive tasks the name of a new NCCL communicator, and runs them. A group
// for which there is no name fails without running.
std::vector<Outcome> run_with_nccl(Survey& survey, std::vector<Task> tasks, size_t group);

}  // namespace weft::checking
