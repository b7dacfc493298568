#include "runtime/bootstrap/planning.h"

#include <atomic>

#include "support/log.h"
#include "support/text.h"

namespace weft {

Planning::Planning(const SetUp& set_up, const Settings& settings, int shared_cores, bool has_table)
    : common_{.algorithm = settings.algorithm,
              .reproducible = settings.reproducible,
              .shared_cores = shared_cores},
      speaks_(set_up.roster().rank == 0) {
  if (!has_table) return;
  std::string text;
  set_up.agree([&] {
    if (!speaks_) return;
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
  try {
    if (!table_.sections.empty()) options.tuned = choices_for(table_, JobShape::of({tiers, options}));
  } catch (const Failure& stale) {
    // No error, because a job's smaller communicators have other shapes.
    static std::atomic_flag said[2];
    if (speaks_ && !said[static_cast<int>(tiers.memory())].test_and_set())
      warn("the table in WEFT_TUNING is not used for a communicator of {} ranks: {}", tiers.ranks(),
           stale.what());
  }
  return {tiers, std::move(options)};
}

}  // namespace weft
