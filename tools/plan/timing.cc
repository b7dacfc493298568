#include "tools/plan/timing.h"

#include "collectives/cost/rounds_cost.h"
#include "collectives/transfer_plan.h"

namespace weft::tools {
namespace {

// The part of one repeat's time that depends on which kernel or schedule the phase has.
double algorithm_us(const Phase& phase, const JobModel& job) {
  if (phase.kernel) return plan_kernel(phase.kernel->kernel, job.kernels, phase.collective)->predicted_us;
  if (!phase.schedule) return 0;
  const bool is_rail = phase.scope == Scope::rail;
  const Grouping& groups = job.grouping_for(phase);
  if (job.memory == MemoryKind::gpu && !phase.chunks) {
    return predict_rounds_us(*phase.schedule, phase.collective, groups,
                             is_rail ? job.nccl_rail : job.nccl_job, job.gpu_memory_gbyte_per_s);
  }
  const int copies = is_rail ? std::min(job.domains.sizes().max, job.hosts.sizes().max) : 1;
  Collective part = phase.scheduled();
  const double each = predict_schedule_us(*phase.schedule, part, groups, job.links, copies);
  if (!phase.chunks) return each;
  const size_t whole_chunks = phase.chunks->count - 1;
  part.count = phase.collective.count - whole_chunks * part.count;
  return each * static_cast<double>(whole_chunks) +
         predict_schedule_us(phase.chunks->last, part, groups, job.links, copies);
}

}  // namespace

// The two have the same phases, but a phase may have picked another kernel or schedule.
Plan retimed(const Plan& plan, const Plan& namesake, const JobModel& job) {
  Plan timed = plan;
  timed.predicted_us = namesake.predicted_us;
  for (size_t index = 0; index < plan.size; ++index) {
    Phase& phase = timed.storage[index];
    const Phase& other = namesake.storage[index];
    const double more_us = phase.repeats * (algorithm_us(phase, job) - algorithm_us(other, job));
    phase.predicted_us = other.predicted_us + more_us;
    timed.predicted_us += more_us;
  }
  return timed;
}

Plan plan_send_recv(const JobModel& job, size_t bytes) {
  if (job.ranks() == 1) return {.name = kCopyName};
  const auto sent = static_cast<double>(bytes);
  const bool on_gpu = job.memory == MemoryKind::gpu;
  const TransferPlan transfers = on_gpu ? plan_transfers(job) : TransferPlan{.longer = BackendKind::links};
  Plan plan{.name = on_gpu ? transfers.name_for(bytes, false) : kExchangeKernelName};
  switch (transfers.backend_for(bytes)) {
    case BackendKind::kernels:
      plan.predicted_us =
          kKernelLaunchUs + 2 * job.kernels.peer_load_us + transfer_time_us(sent, job.kernels.gbyte_per_s);
      break;
    case BackendKind::nccl: plan.predicted_us = predict_nccl_exchange_us(job.nccl_job, sent, sent); break;
    case BackendKind::links: {
      const LinkCosts& link = job.is_one_host() ? job.links.local : job.links.remote;
      double rate = link.cpu_gbyte_per_s;
      if (const Tier& top = job.tiers.back(); is_scale_out(top.link))
        rate = std::min(rate, top.gbyte_per_s * link.efficiency / top.oversubscription);
      plan.predicted_us =
          (on_gpu ? kStagingUs : 0) + link.latency_us + 2 * link.message_us + transfer_time_us(sent, rate);
    }
  }
  return plan;
}

}  // namespace weft::tools
