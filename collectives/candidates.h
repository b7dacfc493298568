// The plans that can serve a call, from which the planner picks one.
#pragma once

#include <utility>
#include <vector>

#include "collectives/job_model.h"
#include "collectives/plan.h"

namespace weft {

class PlanSink {
 public:
  virtual void offer(const Plan& plan) = 0;
  void offer(std::string_view name, const Phase& phase);

 protected:
  ~PlanSink() = default;
};

// Lower is better.
inline std::pair<bool, double> preference(const Plan& plan) { return {plan.on_standby, plan.predicted_us}; }

// Keeps the plan with the forced name, or else the tuned one, or else the preferred one.
class BestPlan final : public PlanSink {
 public:
  explicit BestPlan(std::string_view forced, std::string_view tuned = {}) : forced_(forced), tuned_(tuned) {}
  using PlanSink::offer;
  void offer(const Plan& plan) override;
  // It has no phases if none was offered.
  const Plan& plan() const { return best_; }

 private:
  std::string_view forced_;
  std::string_view tuned_;
  Plan best_;
};

// Inside each domain.
void offer_kernels(const JobModel& job, const Collective& collective, PlanSink& sink);
// On host memory, for the whole job or for each rail.
void offer_schedules(const JobModel& job, Scope scope, const Collective& collective, PlanSink& sink);
// On host memory: the best of those that use the call's wire format, if it has one.
void offer_packed_schedule(const JobModel& job, const Collective& collective, PlanSink& sink);
// What the planner would choose of offer_schedules(); the forced one if it can serve.
Phase best_schedule(const JobModel& job, Scope scope, const Collective& collective);
void offer_gpu_plans(const JobModel& job, const Collective& collective, PlanSink& all);

// Over PCIe the kernels keep only the calls whose busiest link carries no more than this. Reads are slow
// there, and between host bridges writes too; NCCL knows each platform's way round.
inline constexpr size_t kShortOverPcieBytes = 256 * kKiB;

// The NCCL communicators that some plan for a job can use.
NcclNeeds find_nccl_needs(const JobModel& job);
// Adds those that Weft needs for this plan, if the caller runs `nccl` itself.
NcclNeeds with_needs_of(const Plan& plan, NcclNeeds needs);
// Whether some plan could use PlannerOptions::gpu_direct. Without RDMA, UCX would only stage the data itself.
bool can_use_gpu_direct(const JobModel& job, bool has_rdma);

// Of the candidates on any job and memory, sorted.
std::vector<std::string_view> algorithm_names();

inline constexpr std::string_view kCopyName = "copy";
inline constexpr std::string_view kExchangeKernelName = "direct";
inline constexpr std::string_view kNcclName = "nccl";
inline constexpr std::string_view kNcclRoundsName = "nccl-fold";
inline constexpr std::string_view kNcclRailsName = "rail-nccl";
inline constexpr std::string_view kUcxRailsName = "rail-ucx";
inline constexpr std::string_view kPackedName = "packed";
inline constexpr std::string_view kStagedName = "staged";
inline constexpr std::string_view kStagedRoundsName = "staged-fold";
inline constexpr std::string_view kStagedRailsName = "rail-staged";

// "ring", "leader-ring", "rail-ring"
std::string_view name_of(Pattern pattern, Spread spread);

}  // namespace weft
