#include "topology/model/placement.h"

#include <algorithm>

#include "support/error.h"

namespace weft {

Placement fill_hosts(const Topology& topology, int ranks, std::optional<int> ranks_per_host) {
  if (ranks < 1 || ranks_per_host.value_or(1) < 1)
    fail(ErrorCode::invalid_argument, "a job needs at least one rank");
  Placement placement;
  for (int host = 0; host < topology.host_count() && std::ssize(placement) < ranks; ++host) {
    const Hardware& hardware = topology.hardware(host);
    const int gpus = hardware.gpu_count();
    const int slots =
        ranks_per_host.value_or(gpus > 0 ? gpus : std::max(1, static_cast<int>(hardware.cores.size())));
    for (int slot = 0; slot < slots && std::ssize(placement) < ranks; ++slot) {
      placement.push_back({host, gpus > 0 ? std::optional(slot % gpus) : std::nullopt});
    }
  }
  if (std::ssize(placement) < ranks) {
    fail(ErrorCode::invalid_argument, "{} ranks do not fit: the {} host(s) hold {}", ranks,
         topology.host_count(), placement.size());
  }
  return placement;
}

}  // namespace weft
