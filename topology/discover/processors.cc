#include "topology/discover/processors.h"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <fstream>

#include "support/error.h"
#include "topology/discover/hwloc.h"
#include "topology/model/validate.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Version 2 has "max 100000" or "50000 100000" in one file. Version 1 has two files, and -1 for no limit.
std::optional<double> quota_of(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::optional<double> cgroup_cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // A container may see the host's path while its own group is mounted at the top, which the walk reaches
    // last.
    const fs::path mount = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      const std::optional<double> quota = quota_of(mount / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

Hardware discover_processors() {
  Hardware hardware = describe_host(load_hwloc_tree(HwlocScope::processors)).hardware;
  hardware.cpu_quota = cgroup_cpu_quota();
  return hardware;
}

Topology startup_topology() {
  Inventory inventory;
  inventory.hosts.push_back({this_host_name(), std::make_shared<const Hardware>(discover_processors())});
  return Topology(std::move(inventory));
}

std::string this_host_name() {
  std::array<char, 256> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) fail_errno("read the host's name");
  return name.data();
}

CpuList bound_cpus() {
  std::array<cpu_set_t, kMaxCpusPerHost / CPU_SETSIZE> mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) fail_errno("read this thread's CPU binding");
  CpuList cpus;
  for (int cpu = 0; cpu < kMaxCpusPerHost; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace weft
