#include "topology/model/tier_rates.h"

#include <algorithm>

#include "support/error.h"
#include "topology/model/assumptions.h"
#include "topology/model/uplink_load.h"

namespace weft {
namespace {

// Typical rates, in GB/s. No source gives these.
constexpr double kCoreCopy = 10;
constexpr double kHostMemory = 200;

double or_assumed(Tier& tier, std::optional<double> rate, double typical) {
  tier.rate_is_assumed |= !rate;
  return rate.value_or(typical);
}

void lower(double& rate, double limit) { rate = rate == 0 ? limit : std::min(rate, limit); }

template <class Visit>
void for_each_used_gpu(const Topology& topology, const std::vector<HostLoad>& loads, Visit visit) {
  for (const HostLoad& load : loads) {
    for (int gpu = 0; gpu < std::ssize(load.ranks_on_gpu); ++gpu) {
      if (load.ranks_on_gpu[gpu] > 0) visit(load, topology.hardware(load.host), gpu);
    }
  }
}

void assume_if_unrated(Tier& tier, double typical) {
  if (tier.gbyte_per_s == 0) tier.gbyte_per_s = or_assumed(tier, std::nullopt, typical);
}

// Ranks stripe host memory over all the rails, and GPU memory over those beside their GPUs. Returns each NIC
// in use.
std::vector<int> nics_in_use(const HostType& type, const HostLoad& load, MemoryKind memory) {
  const Hardware& hardware = *type.hardware;
  std::vector<int> nics = type.rails;
  std::erase_if(nics, [&](int nic) { return !hardware.known_nics()[nic].is_usable(); });
  const auto has_rank = [](int ranks) { return ranks > 0; };
  if (memory == MemoryKind::host) {
    // They are dealt out whole, and the ranks with the fewest set the pace.
    if (std::ssize(nics) > load.ranks) nics.resize(nics.size() - nics.size() % load.ranks);
    return nics;
  }
  if (std::ranges::none_of(load.ranks_on_gpu, has_rank)) {
    nics.resize(std::min<size_t>(nics.size(), load.ranks));
    return nics;
  }
  std::erase_if(nics, [&](int nic) {
    const bool spare = std::ranges::find(type.nic_of_gpu, nic) == type.nic_of_gpu.end();
    for (int gpu = 0; gpu < hardware.gpu_count(); ++gpu) {
      const bool beside =
          spare && hardware.distance(gpu, hardware.nic_device(nic)) <= Distance::pcie_switches;
      if (load.ranks_on_gpu[gpu] > 0 && (type.nic_of_gpu[gpu] == nic || beside)) return false;
    }
    return true;
  });
  return nics;
}

LinkKind kind_of(const Nic& nic) {
  if (nic.network() == Network::infiniband) return LinkKind::infiniband;
  if (nic.rdma != true) return LinkKind::ethernet;
  return nic.network() == Network::ethernet ? LinkKind::roce : LinkKind::infiniband;
}

struct Egress {
  LinkKind link;
  std::optional<double> gbyte_per_s;
  bool gpu_direct;
};

// The NICs that a host's ranks send through, by the host's own account or else by the fabric's.
std::vector<Egress> find_egresses(const Topology& topology, const HostLoad& load, MemoryKind memory) {
  const Fabric& fabric = topology.fabric();
  const auto in_bytes = [](std::optional<double> bits) { return bits ? std::optional(*bits / 8) : bits; };
  std::vector<Egress> egresses;
  for (const int index : nics_in_use(topology.type(load.host), load, memory)) {
    const Nic& nic = topology.hardware(load.host).known_nics()[index];
    std::optional<double> rate = nic.gbit_per_s();
    for (const Uplink& uplink : topology.uplinks(load.host)) {
      if (!rate && uplink.nic == index) rate = fabric.cables[uplink.attachment.cable].gbit_per_s;
    }
    egresses.push_back({kind_of(nic), in_bytes(rate), nic.gpu_direct.value_or(nic.rdma == true)});
  }
  if (!egresses.empty()) return egresses;
  for (const Uplink& uplink : topology.uplinks(load.host)) {
    if (std::ssize(egresses) == load.ranks) break;
    const bool infiniband = fabric.switches[uplink.attachment.network_switch].network == Network::infiniband;
    egresses.push_back({infiniband ? LinkKind::infiniband : LinkKind::ethernet,
                        in_bytes(fabric.cables[uplink.attachment.cable].gbit_per_s), infiniband});
  }
  if (egresses.empty()) egresses.push_back({LinkKind::ethernet, std::nullopt, false});
  return egresses;
}

}  // namespace

std::vector<HostLoad> find_host_loads(const Topology& topology, const Placement& placement) {
  std::vector<HostLoad> loads;
  std::vector<int> load_of_host(topology.host_count(), -1);
  for (int rank = 0; rank < std::ssize(placement); ++rank) {
    const auto& [host, gpu] = placement[rank];
    if (host < 0 || host >= topology.host_count()) {
      fail(ErrorCode::invalid_argument, "rank {} is on host {} of {}", rank, host, topology.host_count());
    }
    const Hardware& hardware = topology.hardware(host);
    if (load_of_host[host] < 0) {
      load_of_host[host] = static_cast<int>(loads.size());
      loads.push_back({host, 0, std::vector<int>(hardware.gpu_count())});
    }
    HostLoad& load = loads[load_of_host[host]];
    ++load.ranks;
    if (!gpu) continue;
    if (*gpu < 0 || (hardware.gpus && *gpu >= hardware.gpu_count())) {
      fail(ErrorCode::invalid_argument, "rank {} is on GPU {}, but its host has {}", rank, *gpu,
           hardware.gpu_count());
    }
    if (hardware.gpus) ++load.ranks_on_gpu[*gpu];
  }
  return loads;
}

void rate_shared_memory(Tier& tier, const std::vector<HostLoad>& loads) {
  tier.link = LinkKind::shared_memory;
  assume_if_unrated(tier, kCoreCopy);
  for (const HostLoad& load : loads) lower(tier.gbyte_per_s, kHostMemory / load.ranks);
}

void rate_same_gpu(Tier& tier, const Topology& topology, const std::vector<HostLoad>& loads) {
  tier.link = LinkKind::same_gpu;
  for_each_used_gpu(topology, loads, [&](const HostLoad& load, const Hardware& hardware, int gpu) {
    // Each byte sent is read and written.
    const double rate =
        or_assumed(tier, hardware.known_gpus()[gpu].memory_gbyte_per_s, kAssumedGpuMemory) / 2;
    lower(tier.gbyte_per_s, rate / load.ranks_on_gpu[gpu]);
  });
  assume_if_unrated(tier, kAssumedGpuMemory / 2 / tier.ranks.max);
}

void rate_nvlink(Tier& tier, const Topology& topology, const std::vector<HostLoad>& loads,
                 bool across_hosts) {
  tier.link = across_hosts ? LinkKind::nvlink_multi_host : LinkKind::nvlink_switch;
  for_each_used_gpu(topology, loads, [&](const HostLoad& load, const Hardware& hardware, int gpu) {
    const int assumed = assumed_nvlinks(hardware, gpu);
    tier.rate_is_assumed |= assumed > 0;
    int links = hardware.switch_nvlinks(gpu) + assumed;
    if (links == 0 && !across_hosts) {
      const std::vector<int>& island = topology.type(load.host).nvlink_island;
      for (int other = 0; other < hardware.gpu_count(); ++other) {
        if (other == gpu || load.ranks_on_gpu[other] == 0 || island[other] != island[gpu]) continue;
        const int direct = hardware.direct_nvlinks(gpu, other);
        links += direct;
        tier.link = LinkKind::nvlink_mesh;
        tier.all_pairs &= direct > 0;
      }
    }
    if (links == 0) return;
    const double each = or_assumed(tier, hardware.known_gpus()[gpu].nvlink_gbyte_per_s, kAssumedNvlink);
    lower(tier.gbyte_per_s, links * each / load.ranks_on_gpu[gpu]);
  });
}

void rate_pcie(Tier& tier, const Topology& topology, const std::vector<HostLoad>& loads) {
  tier.link = LinkKind::pcie;
  for_each_used_gpu(topology, loads, [&](const HostLoad& load, const Hardware& hardware, int gpu) {
    const std::optional<double> rate = hardware.pcie_gbyte_per_s(gpu);
    tier.rate_is_assumed |= !rate || may_have_nvlinks(hardware, gpu);
    lower(tier.gbyte_per_s,
          (rate ? *rate : assumed_pcie_gbyte_per_s(hardware.known_gpus()[gpu])) / load.ranks_on_gpu[gpu]);
  });
  assume_if_unrated(tier, kAssumedPcie);
}

void rate_network(Tier& tier, const Topology& topology, const std::vector<HostLoad>& loads,
                  MemoryKind memory) {
  tier.link = LinkKind::infiniband;
  tier.gpu_direct = true;
  for (const HostLoad& load : loads) {
    const std::vector<Egress> egresses = find_egresses(topology, load, memory);
    const int count = static_cast<int>(egresses.size());
    tier.nics_per_host = tier.nics_per_host == 0 ? count : std::min(tier.nics_per_host, count);
    for (const Egress& egress : egresses) {
      const double rate = or_assumed(tier, egress.gbyte_per_s,
                                     egress.link == LinkKind::ethernet ? kAssumedPlainNic : kAssumedRdmaNic);
      tier.link = std::max(tier.link, egress.link);
      tier.gpu_direct &= egress.gpu_direct;
      lower(tier.nic_gbyte_per_s, rate);
      lower(tier.gbyte_per_s, rate * count / load.ranks);
    }
  }
}

double find_oversubscription(const Topology& topology, const std::vector<HostLoad>& loads,
                             const SwitchLevel& level) {
  std::vector<int> hosts(loads.size());
  std::ranges::transform(loads, hosts.begin(), &HostLoad::host);
  const UplinkLoad load(topology, level, hosts);
  double worst = 1;
  for (const int host : hosts) worst = std::max(worst, load.oversubscription(host));
  return worst;
}

}  // namespace weft
