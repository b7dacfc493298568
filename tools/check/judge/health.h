// What the hosts' health readings show besides faults. judge_health() reports those.
#pragma once

#include "tools/check/results.h"
#include "topology/check/warnings.h"

namespace weft::checking {

// For each component, the hosts that have each version of it.
using VersionTable = std::map<std::string, std::map<std::string, std::vector<int>>>;
VersionTable tabulate_versions(const Layout& layout, const Measurements& measured);

// Versions that differ between hosts, and ACS.
std::vector<Warning> find_health_warnings(const Layout& layout, const Measurements& measured);

// "hardware thermal slowdown" for each reason that was seen.
std::vector<std::string> throttle_reasons(const GpuHealth& gpu);

}  // namespace weft::checking
