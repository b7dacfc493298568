#include "collectives/cost/traffic.h"

#include <fmt/format.h>

#include "collectives/cost/hops.h"
#include "collectives/patterns/route.h"

namespace weft {
namespace {

// Of messages between all pairs of `ranks` consecutive ranks, the part that leaves a run of `run`.
double leaving_among_all(double ranks, double run) { return run >= ranks ? 0 : (ranks - run) / (ranks - 1); }

class LeavingBytes final : public HopSink {
 public:
  LeavingBytes(const Grouping& groups, double run, bool scattered)
      : groups_(groups), run_(run), scattered_(scattered) {}

  void add(const Hop& hop) override {
    const int members = groups_.sizes().max;
    const double groups_in_run = run_ * groups_.groups() / groups_.ranks();
    double part =
        hop.inside ? leaving_among_all(members, run_) : hop.leaving(groups_in_run, groups_.groups());
    if (!hop.inside && (run_ <= members || (scattered_ && hop.distance > 0))) part = 1;
    bytes += hop.bytes * hop.messages * part;
  }

  double bytes = 0;

 private:
  const Grouping& groups_;
  double run_;
  bool scattered_;
};

// The bytes of one team's phase that leave a run of `run` of its `ranks`.
double bytes_leaving(const Planner& planner, const Phase& phase, int ranks, double run) {
  if (run >= ranks) return 0;
  const Collective& call = phase.collective;
  const auto bytes = static_cast<double>(call.bytes());
  const bool is_all_reduce = call.kind == CollectiveKind::all_reduce;
  const double least = bytes * (ranks - 1) * (is_all_reduce ? 2 : has_root(call.kind) ? 1 : ranks);
  if (!phase.schedule) {
    if (phase.backend == BackendKind::nccl && call.kind <= CollectiveKind::reduce)
      return least / run;  // a ring
    const bool reads_all = phase.kernel && is_all_reduce && phase.kernel->kernel == Kernel::one_shot;
    return least * (reads_all ? ranks / 2.0 : 1) * leaving_among_all(ranks, run);
  }
  const Grouping& hosts = planner.job().grouping_for(phase);
  const Grouping groups = phase.schedule->groups(hosts);
  LeavingBytes leaving(groups, run, !hosts.is_contiguous() && run <= hosts.sizes().max);
  const Collective scheduled = phase.scheduled();
  list_hops(*phase.schedule, scheduled, groups, leaving);
  const double times = scheduled == call ? 1 : bytes / static_cast<double>(scheduled.bytes());
  return times * leaving.bytes * static_cast<double>(phase.schedule->slices);
}

}  // namespace

std::string tier_name(const Tier& tier) {
  if (tier.switch_level == 0) return std::string(to_string(tier.link));
  return fmt::format("{}, switch level {}", to_string(tier.link), tier.switch_level);
}

int nics_used(const Planner& planner, const Plan& plan) {
  const JobModel& job = planner.job();
  if (job.is_one_host()) return 0;
  // NVLink joins the trays of one domain, and only staged data goes round it.
  const bool has_network = job.nvlink_domains.groups() > 1;
  int senders = 0;
  for (const Phase& phase : plan.phases()) {
    if (phase.scope == Scope::domain || (!has_network && !phase.chunks)) continue;
    if (!phase.schedule) {
      senders = job.ranks();
      continue;
    }
    const Grouping groups = phase.schedule->groups(planner.job().grouping_for(phase));
    const int teams = job.ranks() / groups.ranks();
    senders = std::max(
        senders, teams * groups.groups() * Route(*phase.schedule, phase.scheduled(), groups).carriers());
  }
  return std::min(senders, job.hosts.groups() * job.links.nics);
}

std::vector<Traffic> traffic_of(const Planner& planner, const Plan& plan) {
  const JobModel& job = planner.job();
  const int rails = job.domains.sizes().max;
  // Staged data goes through host memory and the NICs, whatever joins the GPUs.
  std::vector<Traffic> traffic{{"host memory"}};
  for (const Tier& tier : job.tiers) traffic.push_back({tier_name(tier), is_scale_out(tier.link)});
  if (!traffic.back().uses_network) traffic.push_back({"network", true});
  Traffic& first_network = *std::ranges::find_if(traffic, &Traffic::uses_network);

  for (const Phase& phase : plan.phases()) {
    const int ranks = job.ranks_in(phase.scope);
    const int times = phase.repeats * (job.ranks() / ranks);
    double reaching = bytes_leaving(planner, phase, ranks, 1);
    for (size_t index = 0; index < job.tiers.size(); ++index) {
      const Tier& tier = job.tiers[index];
      const double run = std::max(1, tier.ranks.max / (phase.scope == Scope::rail ? rails : 1));
      const double leaving = std::min(reaching, bytes_leaving(planner, phase, ranks, run));
      const bool bypassed = phase.chunks && !is_scale_out(tier.link);
      Traffic& entry = !bypassed ? traffic[index + 1] : crosses_hosts(tier.link) ? first_network : traffic[0];
      entry.bytes += (reaching - leaving) * times;
      reaching = leaving;
    }
  }
  std::erase_if(traffic, [](const Traffic& entry) { return entry.bytes < 0.5; });
  return traffic;
}

}  // namespace weft
