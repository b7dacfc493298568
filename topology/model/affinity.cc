#include "topology/model/affinity.h"

#include <algorithm>
#include <iterator>

#include "support/text.h"
#include "topology/model/notation.h"

namespace weft {
namespace {

Affinity through(const Hardware& hardware, std::optional<int> index, CpuList cpus) {
  Affinity affinity{.nic = index, .cpus = std::move(cpus)};
  if (!index) return affinity;
  const Nic& nic = hardware.known_nics()[*index];
  const auto best = std::ranges::max_element(
      nic.ports, {}, [](const Port& port) { return std::pair(port.is_usable(), port.gbit_per_s); });
  const Port& port = affinity.port = best != nic.ports.end() ? *best : Port{.device = nic.name};
  affinity.ucx_device = nic.rdma == true ? fmt::format("{}:{}", port.device, port.number) : port.interface;
  return affinity;
}

}  // namespace

CpuList cpus_in_both(const CpuList& a, const CpuList& b) {
  CpuList both;
  std::ranges::set_intersection(a, b, std::back_inserter(both));
  return both;
}

std::optional<int> find_gpu(const Host& host, std::string_view uuid_or_bus_id) {
  if (!host.hardware || uuid_or_bus_id.empty()) return std::nullopt;
  const std::string wanted = normal_bus_id(uuid_or_bus_id);
  for (int gpu = 0; gpu < host.hardware->gpu_count(); ++gpu) {
    const bool by_uuid = gpu < std::ssize(host.gpu_uuids) && to_lower(host.gpu_uuids[gpu]) == wanted;
    if (by_uuid || host.hardware->pci_of(gpu).bus_id == wanted) return gpu;
  }
  return std::nullopt;
}

Affinity affinity_of_nic(const HostType& type, int nic) {
  return through(*type.hardware, nic, type.hardware->cpus_near(type.hardware->nic_device(nic)));
}

NicShare share_of_nics(const HostType& type, std::span<const CpuList> bound, int rank) {
  const Hardware& hardware = *type.hardware;
  const auto nics_near = [&](const CpuList& cpus) {
    std::vector<int> near = type.rails;
    std::erase_if(near, [&](int nic) {
      return cpus_in_both(cpus, hardware.cpus_near(hardware.nic_device(nic))).empty();
    });
    return near.empty() ? type.rails : near;
  };
  NicShare share{nics_near(bound[rank]), 0, 0};
  for (int other = 0; other < std::ssize(bound); ++other) {
    if (nics_near(bound[other]) != share.nics) continue;
    ++share.sharers;
    share.turn += other < rank;
  }
  return share;
}

}  // namespace weft
