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

Affinity affinity_of_cpus(const HostType& type, const CpuList& bound, int index) {
  const Hardware& hardware = *type.hardware;
  const auto near = [&](int nic) {
    return cpus_in_both(bound, hardware.cpus_near(hardware.nic_device(nic)));
  };
  std::vector<int> rails = type.rails;
  std::erase_if(rails, [&](int nic) { return !hardware.known_nics()[nic].is_usable() || near(nic).empty(); });
  if (rails.empty()) return through(hardware, type.nic_of_cpu_rank(index), bound);
  const int nic = rails[index % rails.size()];
  return through(hardware, nic, near(nic));
}

}  // namespace weft
