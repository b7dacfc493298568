#pragma once

#include "tools/bench/bed.h"

namespace weft::bench {

struct PairRate {
  // Pairs of one kind should be alike. A host's ranks deal out its NICs, so equal local ranks share a rail.
  enum class Kind { same_host, same_rail, across_rails };

  int rank = 0;
  int peer = 0;
  Kind kind = Kind::same_host;
  double gbyte_per_s = 0;  // each way, while both send
};

// Collective: exchanges `bytes` between every two ranks, or among many between a sample. `host` is equal for
// ranks that share one.
std::vector<PairRate> measure_pairs(Communicator& comm, Bed& bed, int host, size_t bytes);

}  // namespace weft::bench
