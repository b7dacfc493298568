#include "collectives/cost/nccl_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "collectives/cost/constants.h"

namespace weft {

// As printed by plan_fit_nccl.
const NcclFigures kNcclFigures{
    .protocols = {{{4.86, 0.673, 6.35, 0.34, 0.066},
                   {9.23, 1.73, 11.2, 0.665, 0.891},
                   {14.3, 3.58, 23.6, 0.818, 0.892}}},
    .ampere_latency = 1.7,
    .blackwell_latency = 1.59,
    .lone_rank_latency = 2.35,
    .chunk_latency = 0.197,
    .few_ranks_loss = 0.646,
    .tree_efficiency = 0.665,
    .deep_tree_gbyte_per_s = 70,
    .switch_fill_us = 7.75,
    .switch_efficiency = 0.557,
    .blackwell_switch_efficiency = 0.875,
    .deep_switch_gbyte_per_s = 178,
    .long_send_us = 4.39,
};

namespace {

// From NCCL's own tuning model, as the published tables have no short calls on NVL72.
constexpr double kSwitchUs = 25;

// Where the published times are half way up their steps: the size of a call whose chunks are filling, and
// that of a send which is leaving LL.
constexpr double kChunkBytes = 8192;
constexpr double kLongSendBytes = 32768;

double ramp(double bytes, double half_way) { return bytes / (bytes + half_way); }

// Shorter calls are cut into smaller chunks, which fill a pipeline sooner.
double pipeline_us(double filling_us, double flowing_us) {
  return std::min(filling_us, std::sqrt(filling_us * flowing_us)) + flowing_us;
}

class NcclClock {
 public:
  NcclClock(const NcclTeam& team, const NcclFigures& figures)
      : team_(team),
        figures_(figures),
        ranks_(team.domains.ranks()),
        domains_(team.domains.groups()),
        domain_ranks_(team.domains.sizes().max),
        levels_(static_cast<int>(std::bit_width(static_cast<unsigned>(domains_ - 1)))),
        generation_(team.compute_capability < 90    ? figures.ampere_latency
                    : team.compute_capability < 100 ? 1
                                                    : figures.blackwell_latency) {}

  // Each ring enters and leaves every domain and pod once, so together they pass the narrowest border.
  double ring_us(const NcclProtocolFigures& protocol, int laps, double bytes, double link_bytes) const {
    const double hops = laps * (ranks_ - 1.0);
    const double network_hops = domains_ > 1 ? std::ceil(hops * domains_ / ranks_) : 0;
    return latency_us(protocol, bytes, hops - network_hops, network_hops) +
           std::max(domain_us(link_bytes, protocol.efficiency, laps), border_us(link_bytes, protocol));
  }

  // A chain inside each domain, and two binary trees between them that carry half of the data each.
  double tree_us(const NcclProtocolFigures& protocol, double bytes) const {
    return latency_us(protocol, bytes, 2 * (domain_ranks_ - 1), 2 * levels_) +
           std::max(domain_us(2 * bytes, std::min(protocol.efficiency, figures_.tree_efficiency), 2),
                    between_domains_us(bytes, protocol, figures_.deep_tree_gbyte_per_s));
  }

  // The NVSwitches fold, so each GPU sends its data once.
  double switch_us(double bytes) const {
    const NcclProtocolFigures& simple = figures_.protocols.back();
    const double efficiency = figures_.switch_efficiency *
                              (team_.compute_capability >= 100 ? figures_.blackwell_switch_efficiency : 1);
    const double flowing = std::max(transfer_time_us(bytes, team_.domain_gbyte_per_s * efficiency),
                                    between_domains_us(bytes, simple, figures_.deep_switch_gbyte_per_s));
    return kSwitchUs + 2 * levels_ * simple.network_hop_us +
           pipeline_us(figures_.switch_fill_us * domain_ranks_ * (1 + levels_), flowing);
  }

  // A send takes two hops: the receiver offers its buffer, and the data follows.
  double exchange_us(double domain_bytes, double network_bytes) const {
    const NcclProtocolFigures& flagged = figures_.protocols.front();
    const NcclProtocolFigures& simple = figures_.protocols.back();
    const double send_bytes = (domain_bytes + network_bytes) / std::max(ranks_ - 1, 1);
    const double path_us =
        generation_ * (2 * flagged.hop_us + figures_.long_send_us * ramp(send_bytes, kLongSendBytes)) +
        (domains_ > 1 ? 2 * simple.network_hop_us : 0);
    const double flowing =
        std::max(domain_us(domain_bytes, simple.efficiency),
                 network_us(network_bytes * team_.oversubscription, team_.network_gbyte_per_s, simple));
    return generation_ * flagged.start_us + path_us + pipeline_us(path_us, flowing);
  }

 private:
  // A rank that is alone in its domain has no work on NVLink behind which the network's latency could hide.
  double latency_us(const NcclProtocolFigures& protocol, double bytes, double hops,
                    double network_hops) const {
    const double exposure = domain_ranks_ == 1 ? figures_.lone_rank_latency : 1;
    const double empty_us = generation_ * (protocol.start_us + hops * protocol.hop_us) +
                            exposure * network_hops * protocol.network_hop_us;
    return empty_us * (1 + figures_.chunk_latency * ramp(bytes, kChunkBytes));
  }
  double domain_us(double bytes, double efficiency, int laps = 1) const {
    if (domain_ranks_ == 1) return 0;
    return transfer_time_us(bytes, team_.domain_gbyte_per_s * efficiency *
                                       (1 - figures_.few_ranks_loss / (laps * (ranks_ - 1) + 1)));
  }
  double network_us(double bytes, double gbyte_per_s, const NcclProtocolFigures& protocol) const {
    return domains_ == 1 ? 0 : transfer_time_us(bytes, gbyte_per_s * protocol.network_efficiency);
  }
  double border_us(double bytes, const NcclProtocolFigures& protocol) const {
    return network_us(bytes, team_.border_gbyte_per_s, protocol);
  }
  // Beyond two domains a tree has inner nodes. They send twice the data, and their channels set a limit.
  double between_domains_us(double bytes, const NcclProtocolFigures& protocol,
                            double deep_gbyte_per_s) const {
    if (domains_ <= 2) return border_us(bytes, protocol);
    return std::max(border_us(2 * bytes, protocol), transfer_time_us(bytes, deep_gbyte_per_s));
  }

  const NcclTeam& team_;
  const NcclFigures& figures_;
  int ranks_;
  int domains_;
  int domain_ranks_;  // of the largest
  int levels_;
  double generation_;
};

}  // namespace

NcclTeam NcclTeam::of_job(const Tiers& tiers) {
  NcclTeam team{.domains = Grouping::nvlink_domains(tiers),
                .compute_capability = tiers.compute_capability().value_or(90)};
  const Extent sizes = team.domains.sizes();
  bool switched = true;
  int member_ranks = 1;
  for (const Tier& tier : tiers) {
    const double uplinks =
        std::exchange(member_ranks, tier.ranks.max) * tier.gbyte_per_s / tier.oversubscription;
    if (is_scale_out(tier.link)) {
      // Where ranks share NICs, a domain with very few ranks still has a whole one.
      if (team.border_gbyte_per_s == 0)
        team.border_gbyte_per_s = std::max(sizes.min * tier.gbyte_per_s, tier.nic_gbyte_per_s);
      if (tier.oversubscription > 1) team.border_gbyte_per_s = std::min(team.border_gbyte_per_s, uplinks);
      team.network_gbyte_per_s = tier.gbyte_per_s;
      team.oversubscription = tier.oversubscription;
      continue;
    }
    if (team.domain_gbyte_per_s == 0 || tier.gbyte_per_s < team.domain_gbyte_per_s)
      team.domain_gbyte_per_s = tier.gbyte_per_s;
    switched &= tier.link == LinkKind::nvlink_switch || tier.link == LinkKind::nvlink_multi_host;
  }
  team.switch_reduces = switched && sizes.max > 2 && team.compute_capability >= 90;
  return team;
}

NcclTeam NcclTeam::of_rail(const Tiers& tiers) {
  NcclTeam team = of_job(tiers);
  team.border_gbyte_per_s =
      std::min(team.network_gbyte_per_s, team.border_gbyte_per_s / team.domains.sizes().min);
  team.domains = Grouping::blocks(team.domains.groups(), 1);
  team.switch_reduces = false;
  return team;
}

double predict_nccl_us(const NcclTeam& team, const Collective& collective, const NcclFigures& figures) {
  const NcclClock clock(team, figures);
  const Grouping& domains = team.domains;
  const int ranks = domains.ranks();
  const auto bytes = static_cast<double>(collective.bytes());
  const CollectiveKind kind = collective.count == 0 ? CollectiveKind::all_reduce : collective.kind;
  // The ranks of the smallest domain send the most over the network.
  if (kind == CollectiveKind::all_to_all)
    return clock.exchange_us(bytes * (domains.sizes().max - 1), bytes * (ranks - domains.sizes().min));
  if (kind == CollectiveKind::gather || kind == CollectiveKind::scatter) {
    const int near = domains.size(domains.group_of(collective.root));
    return clock.exchange_us(bytes * (near - 1), bytes * (ranks - near));
  }

  const bool all_reduce = kind == CollectiveKind::all_reduce;
  const auto whole_bytes = static_cast<double>(collective.whole_bytes(ranks));
  const int laps = all_reduce ? 2 : 1;
  const double link_bytes = has_root(kind) ? bytes : whole_bytes * laps * (ranks - 1) / ranks;
  double best =
      all_reduce && team.switch_reduces ? clock.switch_us(bytes) : std::numeric_limits<double>::max();
  for (const NcclProtocolFigures& protocol : figures.protocols) {
    best = std::min(best, clock.ring_us(protocol, laps, whole_bytes, link_bytes));
    if (all_reduce && domains.groups() > 1) best = std::min(best, clock.tree_us(protocol, bytes));
  }
  return best;
}

double predict_nccl_exchange_us(const NcclTeam& team, double domain_bytes, double network_bytes,
                                const NcclFigures& figures) {
  return NcclClock(team, figures).exchange_us(domain_bytes, network_bytes);
}

}  // namespace weft
