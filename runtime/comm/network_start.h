// How a rank shares its host's NICs and cores with the others there.
#pragma once

#include <memory>
#include <span>

#include "control/settings.h"
#include "topology/model/inventory.h"
#include "transport/network/network_links.h"

namespace weft {

struct NetworkPlace {
  int rank = 0;
  int ranks = 0;
  int local_rank = 0;
  std::vector<CpuList> local_cpus;  // that each rank of this host is bound to
  int cores = 1;                    // that this rank need not share
  bool has_agent = false;
};

std::unique_ptr<NetworkLinks> open_network(const NetworkPlace& place, const Settings& settings);

}  // namespace weft
