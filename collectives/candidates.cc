#include "collectives/candidates.h"

#include <set>

namespace weft {
namespace {

struct PatternNames {
  Pattern pattern;
  std::array<std::string_view, 3> by_spread;
};

// Where predictions are equal, the earlier wins.
constexpr PatternNames kPatterns[] = {
    {Pattern::one_shot, {"one-shot", "leader-one-shot", "rail-one-shot"}},
    {Pattern::all_pairs, {"direct", "leader-direct", "rail-direct"}},
    {Pattern::doubling, {"doubling", "leader-doubling", "rail-doubling"}},
    {Pattern::halving, {"halving", "leader-halving", "rail-halving"}},
    {Pattern::ring, {"ring", "leader-ring", "rail-ring"}},
    {Pattern::tree, {"tree", "leader-tree", "rail-tree"}},
    {Pattern::binary_tree, {"binary-tree", "leader-binary-tree", "rail-binary-tree"}},
    {Pattern::chain, {"chain", "leader-chain", "rail-chain"}},
};

Phase schedule_phase(const JobModel& job, Scope scope, const Collective& collective,
                     const Schedule& schedule) {
  const Grouping& hosts = scope == Scope::rail ? job.rail : job.hosts;
  const int copies = scope == Scope::rail ? std::min(job.domains.sizes().max, job.hosts.sizes().max) : 1;
  return {.backend = BackendKind::links,
          .scope = scope,
          .collective = collective,
          .schedule = schedule,
          .predicted_us = predict_schedule_us(schedule, collective, hosts, job.links, copies)};
}

}  // namespace

void PlanSink::offer(std::string_view name, const Phase& phase) {
  Plan plan{.name = name};
  plan.add(phase);
  offer(plan);
}

void BestPlan::offer(const Plan& plan) {
  const Reason reason = plan.name == forced_  ? Reason::forced
                        : plan.name == tuned_ ? Reason::tuned
                                              : Reason::predicted;
  const bool is_better =
      reason != best_.reason ? reason > best_.reason : preference(plan) < preference(best_);
  if (best_.size > 0 && !is_better) return;
  best_ = plan;
  best_.reason = reason;
}

void offer_kernels(const JobModel& job, const Collective& collective, PlanSink& sink) {
  for (const Kernel kernel : kKernels) {
    const std::optional<KernelPlan> plan = plan_kernel(kernel, job.kernels, collective);
    if (!plan) continue;
    sink.offer(name_of(kernel, collective.kind), {.scope = job.is_one_domain() ? Scope::job : Scope::domain,
                                                  .collective = collective,
                                                  .kernel = plan,
                                                  .predicted_us = plan->predicted_us});
  }
}

void offer_schedules(const JobModel& job, Scope scope, const Collective& collective, PlanSink& sink) {
  const Grouping& hosts = scope == Scope::rail ? job.rail : job.hosts;
  // Inside one host, Weft always gives the tree's result.
  const bool exact = collective.depends_on_order() && (job.is_reproducible(collective) || job.is_one_host());
  // Otherwise it only sends the same bytes over the network more often.
  const bool flat_can_win = exact || job.is_one_host() || hosts.sizes().max == 1 ||
                            (has_part_per_rank(collective.kind) && collective.count > 0);
  for (const auto& [pattern, names] : kPatterns) {
    // On ragged hosts, rails leave some ranks without a lane.
    const bool employs_more = pattern == Pattern::all_pairs && !hosts.sizes().is_even();
    for (const Spread spread : {Spread::leaders, Spread::rails, Spread::flat}) {
      if (spread == Spread::flat && !flat_can_win && !employs_more) continue;
      const std::optional<Schedule> schedule =
          make_schedule({pattern, spread, exact}, collective, hosts, job.limits);
      if (schedule) sink.offer(name_of(pattern, spread), schedule_phase(job, scope, collective, *schedule));
    }
  }
}

void offer_packed_schedule(const JobModel& job, const Collective& collective, PlanSink& sink) {
  const Wire wire = job.wire_for(collective);
  if (wire == Wire::plain || job.is_one_host()) return;
  BestPlan best({});
  for (const Spread spread : {Spread::leaders, Spread::rails, Spread::flat}) {
    const std::optional<Schedule> schedule =
        make_schedule({.spread = spread, .wire = wire}, collective, job.hosts, job.limits);
    if (schedule) best.offer(kPackedName, schedule_phase(job, Scope::job, collective, *schedule));
  }
  if (best.plan().size > 0) sink.offer(best.plan());
}

Phase best_schedule(const JobModel& job, Scope scope, const Collective& collective) {
  BestPlan best(job.options.algorithm);
  offer_schedules(job, scope, collective, best);
  return best.plan().front();
}

std::vector<std::string_view> algorithm_names() {
  std::set<std::string_view> names{kExchangeKernelName, kNcclName,        kNcclRoundsName, kNcclRailsName,
                                   kStagedName,         kStagedRailsName, kUcxRailsName,   kCopyName,
                                   kStagedRoundsName,   kPackedName};
  for (const Kernel kernel : kKernels)
    names.insert({name_of(kernel, CollectiveKind::all_reduce), name_of(kernel, CollectiveKind::all_gather)});
  for (const PatternNames& pattern : kPatterns)
    names.insert(pattern.by_spread.begin(), pattern.by_spread.end());
  return {names.begin(), names.end()};
}

std::string_view name_of(Pattern pattern, Spread spread) {
  return kPatterns[static_cast<size_t>(pattern)].by_spread[static_cast<size_t>(spread)];
}

}  // namespace weft
