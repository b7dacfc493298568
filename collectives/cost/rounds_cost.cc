#include "collectives/cost/rounds_cost.h"

#include "collectives/cost/constants.h"
#include "collectives/cost/hops.h"

namespace weft {
namespace {

// What the busiest ranks move for one slice: those of the smallest domain over the network, and those of the
// largest inside it.
struct RoundLoad final : HopSink {
  RoundLoad(const Schedule& schedule, const Grouping& groups, const Grouping& domains)
      : groups_(groups.groups()),
        per_domain_{schedule.groups_among(domains.sizes().min), schedule.groups_among(domains.sizes().max)} {}

  void add(const Hop& hop) override {
    const double bytes = hop.bytes * std::max(hop.sends, hop.receives);
    network_bytes += bytes * hop.leaving(per_domain_.min, groups_);
    domain_bytes += bytes * (1 - hop.leaving(per_domain_.max, groups_));
    ++exchanges;
  }

  double domain_bytes = 0;
  double network_bytes = 0;
  int exchanges = 0;

 private:
  int groups_;
  Extent per_domain_;  // groups
};

}  // namespace

double predict_rounds_us(const Schedule& schedule, const Collective& collective, const Grouping& domains,
                         const NcclTeam& team, double gpu_memory_gbyte_per_s) {
  const Grouping groups = schedule.groups(domains);
  RoundLoad load(schedule, groups, domains);
  list_hops(schedule, collective, groups, load);

  const auto slices = static_cast<double>(schedule.slices);
  // A full round has every exchange, each for another slice. The first and last rounds have fewer.
  const double full_round = predict_nccl_exchange_us(team, load.domain_bytes, load.network_bytes);
  const double further_rounds = (load.exchanges - 1) * predict_nccl_exchange_us(team, 0, 0);
  const bool scatters = collective.kind == CollectiveKind::reduce_scatter;
  const int folds = groups.sizes().max == 1 ? 1 : 1 + (scatters ? groups.groups() : 1);
  const auto folded = static_cast<double>(collective.input_bytes(domains.ranks()));
  return slices * (full_round + folds * kKernelLaunchUs) + further_rounds +
         transfer_time_us(folded, gpu_memory_gbyte_per_s);
}

}  // namespace weft
