// What is known to be missing or wrong before any byte is sent. judge_inventory() reports it.
#pragma once

#include "tools/check/results.h"

namespace weft::checking {

// Empty if the saved run has nothing on it.
const Standards::SavedHost& saved_host(const HostSlot& host, const Standards& standards);

// UCX_NET_DEVICES does not exclude it.
bool is_allowed(const std::string& nic);

// The saved run had it, and it is now gone or down, although nobody has excluded it.
bool has_vanished(const HostSlot& host, const std::string& nic, const Standards& standards);

// Those whose MTU is not that of most of the rail.
std::vector<int> hosts_with_odd_mtu(const Rail& rail);

// Those of the saved run that are not in this job.
std::vector<std::string> absent_hosts(const Layout& layout, const Standards& standards);

// A part of judge_inventory(). It gives one finding at most, since a lost driver takes all the GPUs with it.
void judge_missing_gpus(const Layout& layout, int host, const Measurements& measured,
                        const Standards& standards, Verdict& verdict);

}  // namespace weft::checking
