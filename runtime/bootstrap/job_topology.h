// Puts the job's topology together from what each host finds.
#pragma once

#include "runtime/bootstrap/set_up.h"
#include "topology/model/placement.h"

namespace weft {

// Discovered once a process. Only a job that spans hosts waits for the NICs.
const Host& this_host(bool with_nics);

// Collective: the job's hosts, each as its first rank sees it, and equal on every rank. Hardware travels only
// if some rank has not found the same for itself, and then once for all like hosts.
Topology gather_topology(const SetUp& set_up, const Host& mine);

// Without GPUs.
Placement placement_of(const Roster& roster);

}  // namespace weft
