#include "collectives/planner.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/error.h"

namespace weft {

Planner::Planner(const Tiers& tiers, PlannerOptions options) : Planner(JobModel(tiers, std::move(options))) {}

Planner::Planner(JobModel job) : job_(std::move(job)) {
  const std::string& forced = job_.options.algorithm;
  if (forced.empty()) return;
  const std::vector<std::string_view> names = algorithm_names();
  if (!std::ranges::binary_search(names, std::string_view(forced))) {
    fail(ErrorCode::invalid_argument, "no algorithm is named '{}' (WEFT_ALGORITHM); there are {}", forced,
         fmt::join(names, ", "));
  }
}

Plan Planner::choose(const Collective& collective) const {
  const size_t bytes = collective.whole_bytes(job_.ranks());
  std::string_view tuned;
  for (const TunedChoice& choice : job_.options.tuned) {
    if (choice.kind == collective.kind && choice.min_bytes <= bytes && bytes <= choice.max_bytes)
      tuned = choice.algorithm;
  }
  BestPlan best(job_.options.algorithm, tuned);
  offer_all(collective, best);
  if (best.plan().size == 0)
    fail(ErrorCode::unsupported, "no algorithm can serve {} on {} ranks", describe(collective), job_.ranks());
  return best.plan();
}

std::vector<Plan> Planner::candidates(const Collective& collective) const {
  struct AllPlans final : PlanSink {
    void offer(const Plan& plan) override { plans.push_back(plan); }
    std::vector<Plan> plans;
  } all;
  offer_all(collective, all);
  std::ranges::stable_sort(all.plans, {}, preference);
  return std::move(all.plans);
}

NcclNeeds Planner::own_nccl_needs() const {
  using enum CollectiveKind;
  constexpr size_t kLongestBytes = 16 * kGiB;
  NcclNeeds needs;
  for (const CollectiveKind kind :
       {all_reduce, all_gather, reduce_scatter, broadcast, reduce, gather, scatter, all_to_all}) {
    // A count that does not divide among the rails leaves a rest for the whole job.
    for (const size_t rest : {0, 1}) {
      for (size_t count = job_.domains.sizes().max;; count *= 2) {
        const Collective call{.count = count + rest, .kind = kind, .type = DataType::float32};
        if (call.whole_bytes(job_.ranks()) > kLongestBytes) break;
        needs = with_needs_of(choose(call), needs);
      }
    }
  }
  return needs;
}

void Planner::offer_all(const Collective& collective, PlanSink& sink) const {
  if (job_.ranks() == 1) {
    sink.offer(kCopyName, {.collective = collective});
  } else if (job_.memory == MemoryKind::gpu) {
    offer_gpu_plans(job_, collective, sink);
  } else if (job_.is_one_domain() && !collective.precision.widens) {
    offer_kernels(job_, collective, sink);
  } else {
    offer_schedules(job_, Scope::job, collective, sink);
    offer_packed_schedule(job_, collective, sink);
  }
}

}  // namespace weft
