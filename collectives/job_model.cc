#include "collectives/job_model.h"

#include <algorithm>
#include <bit>

#include "collectives/gpu_kernel_plan.h"

namespace weft {
namespace {

double rate_for_kernels(const Tier& tier) {
  if (tier.link == LinkKind::shared_memory) return tier.gbyte_per_s;
  // The tier's rate is a plain copy's. Staging is a third access to the same memory.
  if (tier.link == LinkKind::same_gpu) return tier.gbyte_per_s * 2 / 3;
  // No kernel gets more out of NVLink or PCIe than NCCL's fastest protocol does.
  return tier.gbyte_per_s * kNcclFigures.protocols.back().efficiency;
}

double network_rate(const Tiers& tiers) {
  const auto first = std::ranges::find_if(tiers, [](const Tier& tier) { return is_scale_out(tier.link); });
  return first == tiers.end() ? 0 : first->gbyte_per_s;
}

}  // namespace

ScheduleLimits standard_limits(int ranks_per_host, double network_gbyte_per_s) {
  // A message should last as long as its rendezvous over RDMA, so that the few in flight fill the link.
  constexpr double kMicrosecondsOfAMessage = 12;
  const size_t lasting =
      std::bit_floor(static_cast<size_t>(1e3 * network_gbyte_per_s * kMicrosecondsOfAMessage));
  const size_t fair_part = 512 * kKiB / std::max(ranks_per_host - 1, 1);
  return {.local_message_bytes = std::clamp(fair_part, 4 * kKiB, 128 * kKiB),
          .remote_message_bytes =
              std::clamp(lasting, ScheduleLimits{}.remote_message_bytes, kLongestRemoteMessage)};
}

JobModel::JobModel(const Tiers& job_tiers, PlannerOptions planner_options)
    : options(std::move(planner_options)),
      memory(job_tiers.memory()),
      tiers(job_tiers.begin(), job_tiers.end()),
      hosts(Grouping::hosts(job_tiers)),
      nvlink_domains(Grouping::nvlink_domains(job_tiers)),
      domains(options.peer_access ? nvlink_domains : Grouping::blocks(hosts.ranks(), 1)),
      rail(Grouping::blocks(domains.groups(), 1)),
      kernels{.memory = memory, .ranks = domains.sizes().max, .max_blocks = options.max_blocks},
      limits(options.limits.value_or(standard_limits(hosts.sizes().max, network_rate(job_tiers)))),
      links(HostLinks::of(job_tiers)),
      nccl_job(NcclTeam::of_job(job_tiers)),
      nccl_rail(NcclTeam::of_rail(job_tiers)),
      gpu_memory_gbyte_per_s(job_tiers.gpu_memory_gbyte_per_s().value_or(kUnknownGpuMemoryGbytePerS)) {
  links.shared_cores = options.shared_cores;
  for (const Tier& tier : tiers) {
    if (is_scale_out(tier.link)) break;
    if (tier.link == LinkKind::same_gpu) kernels.ranks_per_gpu = tier.ranks.max;
    const double rate = rate_for_kernels(tier);
    if (kernels.gbyte_per_s == 0 || rate < kernels.gbyte_per_s) kernels.gbyte_per_s = rate;
    kernels.peer_load_us =
        std::max(kernels.peer_load_us, peer_load_us(tier.link, nccl_job.compute_capability));
    kernels.has_pcie |= tier.link == LinkKind::pcie || !tier.all_pairs;
  }
  if (kernels.max_blocks == 0) kernels.max_blocks = blocks_for_links(kernels);
}

std::vector<int> JobModel::rail_through(int rank) const {
  std::vector<int> rail_ranks(domains.groups());
  for (int domain = 0; domain < domains.groups(); ++domain)
    rail_ranks[domain] = domains.rank_at(domain, domains.local_rank_of(rank));
  return rail_ranks;
}

}  // namespace weft
