// Picks a plan for each call on one kind of memory: the forced candidate if it can serve the call, or else
// the tuned one, or else the one with the lowest predicted time.
#pragma once

#include <vector>

#include "collectives/candidates.h"

namespace weft {

class Planner {
 public:
  // Throws ErrorCode::invalid_argument if no algorithm has the forced name.
  Planner(const Tiers& tiers, PlannerOptions options);
  explicit Planner(JobModel job);

  // The same, with other tuned choices.
  Planner with_choices(std::vector<TunedChoice> choices) const {
    Planner other = *this;
    other.job_.options.tuned = std::move(choices);
    return other;
  }

  // Allocates nothing.
  Plan choose(const Collective& collective) const;
  // All that can serve the call, by rising predicted time, with those on standby last. Their names differ.
  // `nccl` is listed even if nccl_needs() asks for no communicator; it then cannot run.
  std::vector<Plan> candidates(const Collective& collective) const;

  NcclNeeds nccl_needs() const { return find_nccl_needs(job_); }
  // For PlannerOptions::own_nccl: what the choices need over a sweep of collectives and sizes.
  NcclNeeds own_nccl_needs() const;

  const JobModel& job() const { return job_; }

 private:
  void offer_all(const Collective& collective, PlanSink& sink) const;

  JobModel job_;
};

}  // namespace weft
