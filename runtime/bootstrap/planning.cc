#include "runtime/bootstrap/planning.h"

#include <atomic>

#include "runtime/bootstrap/saved_tuning.h"
#include "support/log.h"
#include "support/text.h"

namespace weft {

bool Planning::has_table(const Settings& settings, int ranks) {
  if (!settings.tuning.empty()) return !is_tuning_off(settings.tuning);
  return ranks > 1 && has_saved_tables(ranks);
}

Planning::Planning(const SetUp& set_up, const Settings& settings, int shared_cores, bool has_table)
    : common_{.algorithm = settings.algorithm,
              .reproducible = settings.reproducible,
              .shared_cores = shared_cores},
      speaks_(set_up.roster().rank == 0),
      is_named_(!settings.tuning.empty()) {
  if (!has_table) return;
  std::string text;
  set_up.agree([&] {
    if (!speaks_) return;
    if (!is_named_) {
      text = write_tuning_table(read_saved_tables(set_up.roster().size()));
      return;
    }
    in_context("WEFT_TUNING=" + settings.tuning, [&] {
      text = read_text_file(settings.tuning, kMaxTuningTableBytes);
      read_tuning_table(text);
    });
  });
  table_ = read_tuning_table(set_up.broadcast(std::move(text), 0));
}

Planner Planning::make_planner(const Tiers& tiers, PlannerOptions options) const {
  options.algorithm = common_.algorithm;
  options.reproducible = common_.reproducible;
  options.shared_cores = common_.shared_cores;
  if (!table_.sections.empty()) options.tuned = tuned_choices(JobShape::of({tiers, options}));
  return {tiers, std::move(options)};
}

std::vector<TunedChoice> Planning::tuned_choices(const JobShape& job) const {
  if (!speaks_ || !is_named_) return saved_choices_for(table_, job, speaks_);
  try {
    return choices_for(table_, job);
  } catch (const Failure& stale) {
    // No error, because a job's smaller communicators have other shapes.
    static std::atomic_flag said[2];
    if (!said[job.memory == "host"].test_and_set())
      warn("the table in WEFT_TUNING is not used for a communicator of {} ranks: {}", job.ranks,
           stale.what());
    return {};
  }
}

}  // namespace weft
