// The pairs of devices, ours and a peer's, that may be connected.
#pragma once

#include <vector>

#include "transport/network/routes/net_address.h"

namespace weft::network {

struct RouteEnds {
  bool is_ucx = false;
  int local = 0;  // an index into the interfaces, or into the ports
  int remote = 0;

  auto operator<=>(const RouteEnds&) const = default;
};

struct RoutePlan {
  RouteEnds ends;
  bool is_own = false;  // traffic is striped over these while they work; the others stand by
  bool carries_data = true;
};

// Both list the best first, by what the addresses and the routing table say.
std::vector<RoutePlan> socket_routes(const NetworkOptions& options, const NetAddress& mine,
                                     const NetAddress& theirs);
std::vector<RoutePlan> ucx_routes(const std::vector<UcxPort>& mine, const std::vector<UcxPort>& theirs);

}  // namespace weft::network
