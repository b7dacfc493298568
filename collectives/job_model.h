// What the planner keeps of a job. For hosts that are filled in order, its size does not depend on the ranks.
#pragma once

#include <vector>

#include "collectives/cost/nccl_model.h"
#include "collectives/cost/schedule_cost.h"
#include "collectives/plan.h"
#include "collectives/planner_options.h"

namespace weft {

struct JobModel {
  JobModel(const Tiers& job_tiers, PlannerOptions planner_options);

  int ranks() const { return hosts.ranks(); }
  bool is_one_host() const { return hosts.groups() == 1; }
  bool is_one_domain() const { return domains.groups() == 1; }
  // With a wire format, sums are formed in float32, also by a plan that does not use it.
  bool is_reproducible(const Collective& collective) const {
    return options.reproducible || collective.precision.is_exact ||
           (collective.precision.wire != Wire::plain && is_narrow_float(collective.type));
  }
  // Not in reproducible mode, as the shares, and so the rounding, depend on the topology. Nor one that would
  // save nothing.
  Wire wire_for(const Collective& collective) const {
    const Wire wire = collective.precision.wire;
    const bool is_shorter = size_of(collective.type) > (wire == Wire::int8 ? 1 : 2);
    return options.reproducible || collective.count == 0 || !is_shorter ? Wire::plain : wire;
  }
  int ranks_in(Scope scope) const {
    return scope == Scope::job ? ranks() : scope == Scope::domain ? domains.sizes().max : domains.groups();
  }
  // What a ScheduleCursor takes for the phase's schedule. A rail's ranks are the numbers of the domains.
  const Grouping& grouping_for(const Phase& phase) const {
    return phase.scope == Scope::rail ? rail : phase.backend == BackendKind::nccl ? nvlink_domains : hosts;
  }
  // For even domains: the ranks, by domain, that have this one's local rank.
  std::vector<int> rail_through(int rank) const;

  PlannerOptions options;
  MemoryKind memory;
  std::vector<Tier> tiers;
  Grouping hosts;
  Grouping nvlink_domains;  // the ranks between which NCCL needs no network
  Grouping domains;         // those that map each other's memory of this kind
  Grouping rail;            // a rank of each domain

  DomainModel kernels;  // of the largest domain
  ScheduleLimits limits;
  HostLinks links;
  NcclTeam nccl_job;
  NcclTeam nccl_rail;
  double gpu_memory_gbyte_per_s;
};

}  // namespace weft
