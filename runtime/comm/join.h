// The first step of making a communicator: its ranks meet and connect.
#pragma once

#include <memory>

#include "control/settings.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/bootstrap/roster.h"
#include "transport/network/network_links.h"
#include "transport/shm/host_domain.h"

namespace weft {

// What the bootstrap's exchanges leave a rank with.
struct Membership {
  Roster roster;
  HostDomain host;
  std::unique_ptr<NetworkLinks> network;  // null on one host
  bool has_own_core = true;
  int shared_cores = 0;  // as in PlannerOptions
  bool has_tuning_table = false;
};

// Collective: exchanges addresses, checks that the ranks' settings agree, and finds out who shares a host. A
// job on one host takes one exchange, and others two. `agent` may be null.
Membership join_job(Bootstrap& bootstrap, const std::string& name, const std::vector<int>& global_ranks,
                    const Settings& settings, AgentLink* agent);

// For a rank that has joined but cannot go on: its peers fail at once, and with this reason.
void give_up_joining(Membership& job, const Failure& failure) noexcept;

}  // namespace weft
