#include "launcher/supervisor/binding.h"

#include <algorithm>
#include <map>

#include "topology/model/affinity.h"

namespace weft::launcher {
namespace {

// Without GPUs, ranks are spread over the NUMA nodes in blocks, if each node can have as many.
CpuList cpus_near(const Hardware& hardware, const CpuList& allowed, int rank, int ranks) {
  if (hardware.gpu_count() > 0) return cpus_in_both(hardware.cpus_near(rank % hardware.gpu_count()), allowed);
  std::vector<CpuList> nodes;
  for (const NumaNode& node : hardware.numa_nodes) {
    if (CpuList cpus = cpus_in_both(node.cpus, allowed); !cpus.empty()) nodes.push_back(std::move(cpus));
  }
  return nodes.empty() || ranks % std::ssize(nodes) != 0 ? CpuList() : nodes[rank * nodes.size() / ranks];
}

}  // namespace

std::vector<CpuList> bind_ranks(const Hardware& hardware, const CpuList& allowed, int ranks,
                                std::string_view binding) {
  std::vector<CpuList> bound(ranks);
  if (binding == "none") return bound;
  std::map<CpuList, std::vector<int>> neighbours;
  for (int rank = 0; rank < ranks; ++rank) {
    const CpuList near = cpus_near(hardware, allowed, rank, ranks);
    neighbours[near.empty() ? allowed : near].push_back(rank);
  }
  for (const auto& [near, group] : neighbours) {
    std::vector<CpuList> cores;
    for (const CpuList& core : hardware.cores) {
      if (CpuList cpus = cpus_in_both(core, near); !cpus.empty()) cores.push_back(std::move(cpus));
    }
    const size_t share = cores.size() / group.size();
    for (size_t place = 0; place < group.size(); ++place) {
      CpuList& cpus = bound[group[place]];
      if (share == 0 || binding == "near") {
        cpus = near;
        continue;
      }
      for (size_t core = 0; core < (binding == "core" ? 1 : share); ++core) {
        const CpuList& more = cores[place * share + core];
        cpus.insert(cpus.end(), more.begin(), more.end());
      }
      std::ranges::sort(cpus);
    }
  }
  return bound;
}

}  // namespace weft::launcher
