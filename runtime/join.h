#pragma once

#include <memory>

#include "control/settings.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/roster.h"
#include "topology/inventory.h"
#include "transport/network_links.h"

namespace weft {

// What the bootstrap's exchanges leave a rank with.
struct Membership {
  Roster roster;
  LocalGroup group;
  std::unique_ptr<NetworkLinks> network;  // null on one host
  bool has_own_core = true;
  int shared_cores = 0;  // as in PlannerOptions
  bool has_tuning_table = false;
};

// Collective: exchanges addresses, checks that the ranks' settings agree, and finds out who shares a host. A
// job on one host takes one exchange, and others three. `agent` may be null.
Membership join_job(Bootstrap& bootstrap, const Settings& settings, AgentLink* agent);

// For a rank that has joined but cannot go on: its peers fail at once, and with this reason.
void give_up_joining(Membership& job, const Failure& failure) noexcept;

// Discovered once a process. Only a job that spans hosts waits for the NICs.
const Host& this_host(bool with_nics);

}  // namespace weft
