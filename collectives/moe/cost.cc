#include "collectives/moe/cost.h"

#include "collectives/moe/fp8.h"
#include "support/units.h"

namespace weft::moe {
namespace {

constexpr double kKernelUs = 8;   // its launch, its headers and a barrier
constexpr double kRoutingUs = 6;  // beyond that, on an H100
constexpr double kRoutingUsPerChoice = 0.0014;
constexpr double kMemoryEfficiency = 0.8;

// That one of a token's experts lives on so many ranks.
double chance_of(int ranks, const Layer& layer, int all_ranks) {
  const double others = layer.experts - 1.0 * layer.experts / all_ranks * ranks;
  double none = 1;
  for (int k = 0; k < layer.top_k; ++k) none *= std::max(others - k, 0.0) / (layer.experts - k);
  return 1 - none;
}

Cost timed(const JobModel& job, Cost cost, int exchanges) {
  const bool is_gpu = job.memory == MemoryKind::gpu;
  const double memory_rate = is_gpu
                                 ? job.gpu_memory_gbyte_per_s * kMemoryEfficiency / job.kernels.ranks_per_gpu
                                 : job.links.local.cpu_gbyte_per_s;
  const double domain_rate = is_gpu ? job.kernels.gbyte_per_s : job.links.local.cpu_gbyte_per_s;
  const double memory_us = transfer_time_us(cost.memory_bytes, memory_rate);
  const double domain_us = cost.domain_bytes > 0 ? transfer_time_us(cost.domain_bytes, domain_rate) : 0;
  // A GPU's links work beside its memory, while a core copies for both.
  cost.us = is_gpu ? kKernelUs + std::max(memory_us, domain_us) : memory_us + domain_us;
  if (cost.network_bytes == 0) return cost;
  // Without a network tier, the domains are GPUs of one host that cannot map each other.
  const auto slowest = std::ranges::min_element(job.tiers, {}, &Tier::gbyte_per_s);
  const double network_rate =
      std::min(slowest->gbyte_per_s, job.options.nccl || !is_gpu ? 1e9 : kStagingGbytePerS);
  cost.us += exchanges * (is_gpu ? kStagingUs : job.links.remote.latency_us) +
             transfer_time_us(cost.network_bytes, network_rate * job.links.remote.efficiency);
  return cost;
}

}  // namespace

LayerCost predict(const JobModel& job, const Layer& layer) {
  const bool relays = job.memory == MemoryKind::gpu;
  const Grouping& domains = relays ? job.domains : job.hosts;
  const int ranks = job.ranks();
  const int near = domains.sizes().max;
  const int far = ranks - domains.sizes().min;
  const double tokens = layer.tokens;
  const double row_bytes = 1.0 * layer.hidden * static_cast<double>(size_of(layer.type));
  const double sent_bytes =
      layer.casts ? static_cast<double>(layer.hidden + 4 * divide_up(layer.hidden, kValuesOfAScale))
                  : row_bytes;

  // Of each rank's tokens, at one rank.
  const double pair_tokens = tokens * chance_of(1, layer, ranks);
  const double pair_rows = layer.layout == Layout::by_rank ? pair_tokens : tokens * layer.top_k / ranks;
  const double rows = pair_rows * ranks;
  // A relay also passes on what comes from other domains.
  const double sources = relays ? (near - 1.0) * ranks / near : near - 1;
  const int other_domains = domains.groups() - 1;
  const bool is_padded = relays && layer.has_capacity;
  const double far_tokens = !relays     ? pair_tokens * far
                            : is_padded ? tokens * other_domains
                                        : tokens * chance_of(near, layer, ranks) * other_domains;
  const double far_rows =
      is_padded ? tokens * other_domains *
                      (layer.layout == Layout::by_rank ? std::min(layer.top_k, near) : layer.top_k)
                : pair_rows * far;
  const double tally_bytes = 4.0 * (layer.experts + 4 * ranks);
  Cost route = timed(job, {16 * tokens * layer.top_k, tally_bytes * (near - 1), tally_bytes * far}, 1);
  if (job.memory == MemoryKind::gpu) route.us += kRoutingUs + kRoutingUsPerChoice * tokens * layer.top_k;
  return {
      rows, route,
      timed(job,
            {tokens * row_bytes + rows * sent_bytes, sources * pair_tokens * sent_bytes,
             far_tokens * sent_bytes},
            1),
      timed(job, {(rows + tokens) * row_bytes, sources * pair_rows * row_bytes, far_rows * row_bytes}, 2)};
}

}  // namespace weft::moe
