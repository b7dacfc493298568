// Predicts NCCL's times.
#pragma once

#include <array>

#include "collectives/collective.h"
#include "topology/model/tiers.h"

namespace weft {

// The hardware under an NCCL communicator. A domain is what needs no network: a host, or an NVL72 rack.
struct NcclTeam {
  static NcclTeam of_job(const Tiers& tiers);
  // The ranks with the same place in each host, while all such teams are at work.
  static NcclTeam of_rail(const Tiers& tiers);

  int ranks = 1;
  int domains = 1;
  int domain_ranks = 1;
  double domain_gbyte_per_s = 0;   // of a rank, inside its domain
  double network_gbyte_per_s = 0;  // of a rank
  double oversubscription = 1;
  bool over_tcp = false;
  bool switch_reduces = false;  // NVLink SHARP
  int compute_capability = 90;
};

// NCCL's protocols trade bandwidth for latency: flags in every 8 bytes, in every 128, or apart from the data.
struct NcclProtocolFigures {
  double hop_us;          // to the next GPU of a domain
  double network_hop_us;  // more, to the next domain
  double efficiency;      // inside a domain
  double network_efficiency;
};

// What is fitted to published timings. docs/planning.md has the sources and the errors.
struct NcclFigures {
  double launch_us;
  double ampere_latency;  // launch and hops, relative to Hopper's
  double blackwell_latency;
  std::array<NcclProtocolFigures, 3> protocols;
  double few_ranks_loss;  // over the ranks, the part of the bandwidth that too few channels leave unused
  double tree_efficiency;
  double switch_fill_us;  // for each rank of a domain and level of the tree between domains
  double switch_efficiency;
  double blackwell_switch_efficiency;  // relative to that
  double deep_switch_efficiency;       // likewise, with more than two domains
  double network_exchange_us;          // more, for sends and receives between domains
};

extern const NcclFigures kNcclFigures;

// The time of NCCL's fastest algorithm and protocol. Gather, scatter and all-to-all are sends and receives.
double predict_nccl_us(const NcclTeam& team, const Collective& collective,
                       const NcclFigures& figures = kNcclFigures);

// A group of sends and receives in which the busiest rank moves these bytes.
double predict_nccl_exchange_us(const NcclTeam& team, double domain_bytes, double network_bytes,
                                const NcclFigures& figures = kNcclFigures);

}  // namespace weft
