#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "topology/model/topology.h"

namespace weft {

// What start-up needs to know of this host: the packages, NUMA nodes, cores and caches of its cpuset, and the
// cgroup's CPU quota. GPUs and NICs stay unknown. The calling thread's binding is neither used nor changed,
// so ranks bound to different cores get equal results.
Hardware discover_processors();

// This host alone, as discover_processors() sees it.
Topology startup_topology();

std::string this_host_name();

// The CPUs that the calling thread may run on.
CpuList bound_cpus();

// The tightest CPU limit of this process's cgroup and those above it, in CPUs. Tests give another root.
std::optional<double> cgroup_cpu_quota(const std::filesystem::path& root = "/");

}  // namespace weft
