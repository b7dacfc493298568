#include "runtime/cuda/gpu_survey.h"

#include <algorithm>

#include "runtime/bootstrap/job_topology.h"
#include "support/text.h"
#include "topology/discover/discover.h"
#include "topology/model/affinity.h"
#include "topology/model/notation.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {
namespace {

// All of them, since each rank may see only its own.
const Host& host_with_gpus() {
  static const auto* const host = new Host(discover_host(GpuScope::all).hosts.front());
  return *host;
}

// NVML takes a while to start, and has nothing to add about a single GPU. It may also be missing.
Host describe_host(const Roster& roster, std::span<const GpuInfo> by_rank) {
  std::vector<Gpu> gpus;
  for (const RankIdentity& peer : roster.local_ranks) {
    const GpuInfo& info = by_rank[peer.rank];
    const Gpu gpu{.index = static_cast<int>(gpus.size()),
                  .pci = {.bus_id = normal_bus_id(info.bus_id.str())},
                  .compute_capability = info.compute_capability,
                  .memory_gbyte_per_s = info.memory_gbyte_per_s};
    const auto is_same = [&](const Gpu& other) { return other.pci == gpu.pci; };
    if (std::ranges::none_of(gpus, is_same)) gpus.push_back(gpu);
  }
  const auto is_known = [](const Gpu& gpu) { return find_gpu(host_with_gpus(), gpu.pci.bus_id).has_value(); };
  if ((gpus.size() > 1 || !roster.is_one_host()) && std::ranges::all_of(gpus, is_known))
    return host_with_gpus();

  auto hardware = std::make_shared<Hardware>(*this_host(!roster.is_one_host()).hardware);
  hardware->gpus = std::move(gpus);
  return {.hardware = std::move(hardware)};
}

}  // namespace

Tiers survey_gpus(const SetUp& set_up, std::span<const GpuInfo> by_rank, bool fabric) {
  const Roster& roster = set_up.roster();
  Host mine = describe_host(roster, by_rank);
  if (!fabric) mine.nvlink_fabric.clear();
  const Topology topology = gather_topology(set_up, mine);
  Placement placement = placement_of(roster);
  for (int rank = 0; rank < roster.size(); ++rank)
    placement[rank].gpu = find_gpu(topology.host(placement[rank].host), by_rank[rank].bus_id.str());
  return {topology, MemoryKind::gpu, placement};
}

}  // namespace weft::cuda
