#include "topology/read/names.h"

#include <array>

#include "support/error.h"

namespace weft {

std::string device_name(const Hardware& hardware, int device) {
  if (device < hardware.gpu_count()) return fmt::format("GPU{}", hardware.known_gpus()[device].index);
  const int nic = device - hardware.gpu_count();
  const std::string& name = hardware.known_nics()[nic].name;
  return name.empty() ? fmt::format("NIC{}", nic) : name;
}

std::vector<std::string> host_names(const Topology& topology, const std::vector<int>& hosts) {
  std::vector<std::string> names;
  for (const int host : hosts) {
    if (!topology.host(host).name.empty()) names.push_back(topology.host(host).name);
  }
  return names;
}

std::vector<std::vector<int>> hosts_by_type(const Topology& topology) {
  std::vector<std::vector<int>> hosts(topology.types().size());
  for (int host = 0; host < topology.host_count(); ++host) hosts[topology.type_index(host)].push_back(host);
  return hosts;
}

std::string to_string(const PcieLink& link) {
  for (int generation = 1; generation <= 8 && link.width; ++generation) {
    if (link.gt_per_s == PcieLink::generation_speed(generation))
      return fmt::format("PCIe {} x{}", generation, *link.width);
  }
  return fmt::format("PCIe {:.3g} GB/s", link.gbyte_per_s);
}

const char* abbreviation(Distance distance) {
  constexpr std::array kNames{"PIX", "PXB", "PHB", "NODE", "SYS", "?"};
  return kNames[static_cast<size_t>(distance)];
}

}  // namespace weft
