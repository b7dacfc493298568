#include "collectives/cost/schedule_cost.h"

#include <cmath>

#include "collectives/cost/hops.h"
#include "collectives/patterns/stages.h"

namespace weft {
namespace {

class ScheduleClock final : public HopSink {
 public:
  ScheduleClock(const Route& route, const Grouping& hosts, const HostLinks& links, int copies)
      : hosts_(hosts),
        links_(links),
        schedule_(route.schedule),
        root_host_(hosts.group_of(route.root)),
        groups_(route.groups.groups()),
        groups_per_host_(static_cast<double>(groups_) / hosts.groups()),
        carriers_(route.carriers()),
        copies_(copies) {}

  void add(const Hop& hop) override {
    const Exit exit = exit_of(hop);
    const double cpu =
        exit.remote * message_us(links_.remote, hop) + (1 - exit.remote) * message_us(links_.local, hop);
    const double own_wire = exit.remote * wire_us(hop, exit.share);
    const double wire = own_wire * exit.ranks_per_nic;
    const double latency = exit.remote > 0 ? links_.remote.latency_us : links_.local.latency_us;

    // The last message leaves after the others, at the pace of the processor or of the wire. A rank that both
    // sends and receives needs processor time for both.
    const double most = std::max(hop.sends, hop.receives);
    const double one_way = 2 * cpu + wire + latency + std::max(most - 1, 0.0) * std::max(cpu, wire);
    const bool is_pipeline = hop.in_series > hop.repeats;
    const double alone = std::max(one_way, is_pipeline ? 0 : (hop.sends + hop.receives) * cpu);
    // Around a ring, a share's later pieces travel while its first is passed on. Down a pipeline, lanes that
    // share a NIC wait for each other only once.
    const double hidden = std::min(most - 1, 1.0) * (2 * cpu + latency) * (hop.repeats - 1) +
                          (is_pipeline ? (wire - own_wire) * (hop.in_series - 1) : 0);
    const double busy = hop.repeats * std::max(most * wire, (hop.sends + hop.receives) * cpu);
    path_us += std::max(alone * hop.in_series - hidden, busy);
    cpu_us += hop.repeats * (hop.sends + hop.receives) * cpu;
    out_us += hop.repeats * hop.sends * wire;
    in_us += hop.repeats * hop.receives * wire;
    all_cpus_us += 2 * hop.messages * copies_ *
                   std::lerp(message_us(links_.local, hop), message_us(links_.remote, hop), exit.share);
    wakes += hop.messages * copies_ / std::max(hop.receives, 1.0);
  }

  // Of one slice.
  double path_us = 0;
  double cpu_us = 0;  // of the busiest rank, as are the next two
  double out_us = 0;
  double in_us = 0;
  double all_cpus_us = 0;
  double wakes = 0;  // of ranks, by messages

 private:
  // How a hop's messages leave their hosts.
  struct Exit {
    double share = 0;   // of all of them
    double remote = 0;  // of the slowest rank's
    double ranks_per_nic = 1;
  };

  // A full host has the most ranks behind a NIC, and the ranks of the smallest have the most peers elsewhere.
  Exit exit_of(const Hop& hop) const {
    if (hop.inside || hosts_.groups() == 1) return {};
    if (hop.at_root) return exit_from(hop, root_host_, hosts_.size(root_host_));
    const Exit full = exit_from(hop, 0, hosts_.sizes().max);
    if (hosts_.sizes().is_even()) return full;
    const Exit small = exit_from(hop, hosts_.smallest_group(), hosts_.sizes().min);
    const double remote = std::max(full.remote, small.remote);
    if (remote == 0) return {};
    return {full.share > 0 ? full.share : small.share, remote,
            std::max(full.remote * full.ranks_per_nic, small.remote * small.ranks_per_nic) / remote};
  }

  // From a host of this many ranks. Where there is a distance, `host` shows whose partners are elsewhere, so
  // ragged and round-robin placements need no formulas of their own.
  Exit exit_from(const Hop& hop, int host, int ranks) const {
    const int on_host = schedule_.groups_among(ranks);
    Exit exit{hop.leaving(groups_per_host_, groups_), hop.leaving(on_host, groups_)};
    double senders = on_host;
    if (hop.distance > 0 && on_host > 1) {
      const int block = schedule_.block;
      senders = 0;
      for (int place = 0; place < hosts_.size(host); place += block) {
        const int group = hosts_.rank_at(host, place) / block;
        bool leaves = false;
        for (int index = 0; index < hop.partners() && !leaves; ++index)
          leaves = hosts_.group_of(hop.partner_of(group, groups_, index) * block) != host;
        senders += leaves;
      }
      exit = {senders / schedule_.groups_among(hosts_.size(host)), senders > 0 ? 1.0 : 0.0};
    }
    // Towards a root, few groups are as busy as the busiest.
    const double busy_part =
        hop.messages / (std::max(hop.sends, hop.receives) * hop.repeats * groups_ * carriers_);
    const double sharing = std::max(1.0, std::round(senders * std::min(busy_part, 1.0)));
    exit.ranks_per_nic = std::ceil(sharing * carriers_ * copies_ / links_.nics);
    return exit;
  }

  static double message_us(const LinkCosts& costs, const Hop& hop) {
    return costs.message_us + transfer_time_us(hop.bytes, costs.cpu_gbyte_per_s);
  }

  double wire_us(const Hop& hop, double share) const {
    if (share == 0) return 0;
    double slowdown = 1;
    for (const HostLinks::Pod& pod : links_.pods) {
      const double leaving_pod = hop.leaving(pod.hosts * groups_per_host_, groups_);
      slowdown = std::max(slowdown, pod.oversubscription * std::min(leaving_pod / share, 1.0));
    }
    if (hop.distance == 0) slowdown *= 1 + (hosts_.groups() - 2) / kPeersThatHalveTheRate;
    return transfer_time_us(hop.bytes, links_.nic_gbyte_per_s * links_.remote.efficiency) * slowdown;
  }

  const Grouping& hosts_;
  const HostLinks& links_;
  const Schedule& schedule_;
  int root_host_;
  int groups_;
  double groups_per_host_;
  double carriers_;
  int copies_;
};

}  // namespace

HostLinks HostLinks::of(const Tiers& tiers) {
  HostLinks links;
  const int ranks_per_host = tiers.ranks_per_host().max;
  for (int index = 0; index < tiers.size(); ++index) {
    const Tier& tier = tiers[index];
    if (tier.link == LinkKind::shared_memory) links.local.cpu_gbyte_per_s = tier.gbyte_per_s;
    if (!is_scale_out(tier.link)) continue;
    links.remote = network_costs(tier.link);
    links.nics = tier.nics_per_host;
    links.nic_gbyte_per_s = tier.nic_gbyte_per_s;
    const int pod_ranks = index > 0 ? tiers[index - 1].ranks.max : 1;
    if (tier.oversubscription > 1)
      links.pods.push_back({std::max(1, pod_ranks / ranks_per_host), tier.oversubscription});
  }
  return links;
}

double predict_schedule_us(const Schedule& schedule, const Collective& collective, const Grouping& hosts,
                           const HostLinks& links, int copies) {
  const Grouping groups = schedule.groups(hosts);
  const Route route(schedule, collective, groups);
  ScheduleClock clock(route, hosts, links, copies);
  list_hops(schedule, collective, groups, clock);

  // Steps that touch no link: a part that stays, or the copy that an accumulating pattern starts from.
  const bool starts_from_copy = reduces(route.kind) && groups.sizes().max == 1 && !route.crosses_from_input();
  const bool keeps_a_part = has_part_per_rank(route.kind) && !reduces(route.kind);
  const size_t copied = starts_from_copy ? collective.input_bytes(hosts.ranks())
                        : keeps_a_part   ? collective.bytes()
                                         : 0;
  const auto slices = static_cast<double>(schedule.slices);
  const double copy_us = transfer_time_us(static_cast<double>(copied), links.local.cpu_gbyte_per_s) / slices;

  const double first = clock.path_us + copy_us;
  const double busiest = std::max({clock.cpu_us + copy_us, clock.out_us, clock.in_us});
  // A ring finishes one slice before it starts the next; other patterns have a bounded number under way.
  const bool flows_one_way = has_root(route.kind);
  const int under_way = 1 + schedule.delay * route.crossing().exchanges(route);
  const double time_us = first + (slices - 1) * std::max(busiest, flows_one_way ? 0 : first / under_way);
  if (links.shared_cores == 0) return time_us;
  const double work_us =
      slices * (clock.all_cpus_us + copy_us * hosts.ranks() * copies) + clock.wakes * kWakeUs;
  const double cores_us = work_us / links.shared_cores;
  return std::max(time_us, cores_us) + kUnhiddenPart * std::min(time_us, cores_us);
}

}  // namespace weft
