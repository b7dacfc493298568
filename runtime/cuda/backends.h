// A communicator's back ends on one GPU, and the plans that they follow.
#pragma once

#include "collectives/plan_cache.h"
#include "runtime/bootstrap/planning.h"
#include "runtime/cuda/backends/peer/domain_kernels.h"

namespace weft::cuda {

class Backends {
 public:
  // Collective, with `device` current. It starts only those that this job's plans can need.
  Backends(const DeviceContext& context, const SetUp& set_up, const Planning& planning, int device,
           CallMonitor& monitor);

  const Planner& planner() const { return plans_->planner(); }
  void set_planner(Planner planner) { plans_.emplace(std::move(planner)); }
  const Plan& choose(const Collective& collective) { return plans_->choose(collective); }
  const TransferPlan& transfers() const { return transfers_; }
  std::byte* scratch() const { return scratch_.get(); }

  bool has(BackendKind kind) const { return started_.contains(kind); }
  // Throws if it was not started.
  Backend& operator[](BackendKind kind) const;
  DomainKernels& kernels() const { return static_cast<DomainKernels&>((*this)[BackendKind::kernels]); }
  void for_each(const auto& visit) const {
    for (const auto& [kind, backend] : started_) visit(*backend);
  }

  // Enqueues each of the plan's launches on its back end.
  void run(const Plan& plan, const Call& call, const StreamCall& on) const;
  // The same for sends and receives, or the parts of an uneven collective.
  void exchange(std::span<const Transfer> transfers, const StreamCall& on) const;

 private:
  int local_rank_ = 0;
  std::optional<PlanCache> plans_;
  TransferPlan transfers_;
  DeviceMemory scratch_;
  std::map<BackendKind, std::unique_ptr<Backend>> started_;
  Stream beside_;
  std::array<Event, Launch::kEvents> events_;
};

}  // namespace weft::cuda
