#include "runtime/cuda/gpu_survey.h"

#include <algorithm>

#include "runtime/job_topology.h"
#include "runtime/join.h"
#include "support/text.h"
#include "topology/affinity.h"
#include "topology/live/discover.h"
#include "topology/notation.h"
#include "transport/cuda_calls.h"

namespace weft::cuda {
namespace {

// All of them, since each rank may see only its own.
const Host& host_with_gpus() {
  static const auto* const host = new Host(discover_host(GpuScope::all).hosts.front());
  return *host;
}

// NVML takes a while to start, and has nothing to add about a single GPU. It may also be missing.
Host describe_host(const Roster& roster, std::span<const GpuCard> cards) {
  std::vector<Gpu> gpus;
  for (const RankIdentity& peer : roster.identities) {
    const GpuCard& card = cards[peer.rank];
    const Gpu gpu{.index = static_cast<int>(gpus.size()),
                  .pci = {.bus_id = normal_bus_id(card.bus_id.str())},
                  .compute_capability = card.compute_capability,
                  .memory_gbyte_per_s = card.memory_gbyte_per_s};
    const auto is_same = [&](const Gpu& other) { return other.pci == gpu.pci; };
    if (roster.is_local(peer.rank) && std::ranges::none_of(gpus, is_same)) gpus.push_back(gpu);
  }
  const auto is_known = [](const Gpu& gpu) { return find_gpu(host_with_gpus(), gpu.pci.bus_id).has_value(); };
  if ((gpus.size() > 1 || !roster.is_one_host()) && std::ranges::all_of(gpus, is_known))
    return host_with_gpus();

  auto hardware = std::make_shared<Hardware>(*this_host(!roster.is_one_host()).hardware);
  hardware->gpus = std::move(gpus);
  return {.hardware = std::move(hardware)};
}

}  // namespace

GpuCard GpuCard::of(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  int kilohertz = 0;
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, device), "cudaDeviceGetAttribute");
  std::array<char, 20> bus_id{};
  check(cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), device), "cudaDeviceGetPCIBusId");
  return {.uuid = std::to_array(properties.uuid.bytes),
          .bus_id = {bus_id.data()},
          .multiprocessors = properties.multiProcessorCount,
          .compute_capability = 10 * properties.major + properties.minor,
          .memory_gbyte_per_s = 2.0 * kilohertz * properties.memoryBusWidth / 8 / 1e6};  // double data rate
}

Tiers survey_gpus(const SetUp& set_up, std::span<const GpuCard> cards) {
  const Roster& roster = set_up.roster();
  const Topology topology = gather_topology(set_up, describe_host(roster, cards));
  Placement placement = placement_of(roster);
  for (int rank = 0; rank < roster.size(); ++rank)
    placement[rank].gpu = find_gpu(topology.host(placement[rank].host), cards[rank].bus_id.str());
  return {topology, MemoryKind::gpu, placement};
}

}  // namespace weft::cuda
