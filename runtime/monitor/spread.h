// How a verdict reaches the other hosts.
#pragma once

#include <set>
#include <string>

#include "runtime/bootstrap/roster.h"
#include "transport/network/network_links.h"

namespace weft {

// Ranks on hosts at doubling distances. Each passes a verdict on, so a few dead hosts cannot stop it.
std::set<int> ranks_to_tell(const Roster& roster);

// For a rank that fails before it has a HangDetector. Closes the network.
void tell_ranks(NetworkLinks& network, const std::set<int>& ranks, const Failure& failure) noexcept;

}  // namespace weft
