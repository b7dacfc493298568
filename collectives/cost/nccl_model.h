// Predicts NCCL's times.
#pragma once

#include <array>

#include "collectives/collective.h"
#include "collectives/schedule/grouping.h"
#include "topology/model/tiers.h"

namespace weft {

// The hardware under an NCCL communicator. A domain is what needs no network: a host, or an NVL72 rack.
struct NcclTeam {
  static NcclTeam of_job(const Tiers& tiers);
  // One rank from each domain, while all such teams are at work.
  static NcclTeam of_rail(const Tiers& tiers);

  Grouping domains;
  double domain_gbyte_per_s = 0;   // of a rank, inside its domain
  double network_gbyte_per_s = 0;  // of a rank
  double border_gbyte_per_s = 0;   // of the smallest domain's NICs, or of a pod's uplinks if those are slower
  double oversubscription = 1;
  bool switch_reduces = false;  // NVLink SHARP
  int compute_capability = 90;
};

// NCCL's protocols trade bandwidth for latency: flags in every 8 bytes, in every 128, or apart from the data.
struct NcclProtocolFigures {
  double start_us;        // the launch included
  double hop_us;          // to the next GPU of a domain
  double network_hop_us;  // to the next domain
  double efficiency;      // inside a domain
  double network_efficiency;
};

// What is fitted to published timings. docs/planning.md has the sources and the errors.
struct NcclFigures {
  std::array<NcclProtocolFigures, 3> protocols;  // LL, LL128 and Simple
  double ampere_latency;                         // of starts and of hops in a domain, relative to Hopper's
  double blackwell_latency;
  double lone_rank_latency;  // of network hops, relative to those between domains of several ranks
  double chunk_latency;      // the part by which full chunks add to a ring's or tree's latency
  double few_ranks_loss;     // over the ranks, the part of the bandwidth that too few channels leave unused
  double tree_efficiency;    // the most, inside a domain
  double deep_tree_gbyte_per_s;  // the most that a tree reduces between more than two domains
  double switch_fill_us;         // for each rank of a domain and level of the tree between domains
  double switch_efficiency;
  double blackwell_switch_efficiency;  // relative to that
  double deep_switch_gbyte_per_s;      // as for the tree
  double long_send_us;                 // more, for a send that is too long for LL
};

extern const NcclFigures kNcclFigures;

// The time of NCCL's fastest algorithm and protocol. Gather, scatter and all-to-all are sends and receives.
double predict_nccl_us(const NcclTeam& team, const Collective& collective,
                       const NcclFigures& figures = kNcclFigures);

// A group of sends and receives in which the busiest rank moves these bytes.
double predict_nccl_exchange_us(const NcclTeam& team, double domain_bytes, double network_bytes,
                                const NcclFigures& figures = kNcclFigures);

}  // namespace weft
