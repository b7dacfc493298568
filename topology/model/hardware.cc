#include "topology/model/hardware.h"

#include <algorithm>
#include <cmath>

#include "topology/model/assumptions.h"

namespace weft {
namespace {

template <class T>
const std::vector<T>& or_none(const std::optional<std::vector<T>>& list) {
  static const std::vector<T> none;
  return list ? *list : none;
}

std::vector<int> bridges_above(const Hardware& hardware, const Pci& pci) {
  std::vector<int> path;
  for (auto bridge = pci.bridge; bridge; bridge = hardware.bridges[*bridge].pci.bridge)
    path.push_back(*bridge);
  return path;
}

}  // namespace

PcieLink PcieLink::of(double gt_per_s, int width) {
  const double coding = gt_per_s < 8 ? 8.0 / 10 : 128.0 / 130;
  return {std::round(gt_per_s * width * coding / 8 * 100) / 100, gt_per_s, width};
}

double PcieLink::generation_speed(int generation) {
  return generation < 3 ? 2.5 * generation : std::ldexp(1, generation);
}

std::optional<double> Nic::gbit_per_s() const {
  std::optional<double> sum;
  for (const Port& port : ports) {
    if (port.is_usable() && port.gbit_per_s) sum = sum.value_or(0) + *port.gbit_per_s;
  }
  return sum;
}

bool Nic::is_usable() const { return ports.empty() || std::ranges::any_of(ports, &Port::is_usable); }

const std::vector<Gpu>& Hardware::known_gpus() const { return or_none(gpus); }
const std::vector<Nic>& Hardware::known_nics() const { return or_none(nics); }
const std::vector<NvLink>& Hardware::known_nvlinks() const { return or_none(nvlinks); }

int Hardware::cpu_count() const {
  size_t in_packages = 0;
  size_t in_nodes = 0;
  for (const Package& package : packages) in_packages += package.cpus.size();
  for (const NumaNode& node : numa_nodes) in_nodes += node.cpus.size();
  return static_cast<int>(in_packages > 0 ? in_packages : in_nodes);
}

int Hardware::usable_cpus() const {
  const double cpus = cpu_count();
  return static_cast<int>(std::min(cpus, std::ceil(cpu_quota.value_or(cpus))));
}

const Pci& Hardware::pci_of(int device) const {
  return device < gpu_count() ? known_gpus()[device].pci : known_nics()[device - gpu_count()].pci;
}

Distance Hardware::distance(int device, int other) const {
  if (!stated_distances.empty() && stated_distances[device][other] != Distance::unknown) {
    return stated_distances[device][other];
  }
  const Pci& a = pci_of(device);
  const Pci& b = pci_of(other);
  const std::vector<int> above_a = bridges_above(*this, a);
  const auto shared = std::ranges::find_first_of(above_a, bridges_above(*this, b));
  if (shared != above_a.end()) {
    if (!bridges[*shared].is_switch) return Distance::host_bridge;
    return a.bridge == b.bridge ? Distance::pcie_switch : Distance::pcie_switches;
  }
  if (!a.numa_node || !b.numa_node) return Distance::unknown;
  return a.numa_node == b.numa_node ? Distance::numa_node : Distance::system;
}

CpuList Hardware::cpus_near(int device) const {
  for (const NumaNode& node : numa_nodes) {
    if (node.id == pci_of(device).numa_node) return node.cpus;
  }
  return {};
}

std::optional<double> Hardware::pcie_gbyte_per_s(int device) const {
  const Pci& pci = pci_of(device);
  if (!pci.link || (device < gpu_count() && is_idle_link(pci))) return std::nullopt;
  double slowest = pci.link->gbyte_per_s;
  for (const int bridge : bridges_above(*this, pci)) {
    if (const auto& link = bridges[bridge].pci.link) slowest = std::min(slowest, link->gbyte_per_s);
  }
  return slowest;
}

int Hardware::direct_nvlinks(int gpu, int other) const {
  for (const NvLink& link : known_nvlinks()) {
    if (link.end == NvLink::End::gpu && link.gpu == std::min(gpu, other) &&
        link.peer == std::max(gpu, other)) {
      return link.count;
    }
  }
  return 0;
}

int Hardware::switch_nvlinks(int gpu) const {
  int count = 0;
  for (const NvLink& link : known_nvlinks()) {
    if (link.end == NvLink::End::nvswitch && link.gpu == gpu) count += link.count;
  }
  return count;
}

}  // namespace weft
