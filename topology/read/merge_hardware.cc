#include <algorithm>

#include "support/error.h"
#include "topology/model/assumptions.h"
#include "topology/model/host_type.h"
#include "topology/read/merge.h"

namespace weft {
namespace {

template <class T>
void fill(T& known, const T& other) {
  if (known == T{}) known = other;
}

void require_same(const std::string& a, const std::string& b, std::string_view what) {
  if (!a.empty() && !b.empty() && a != b)
    fail(ErrorCode::invalid_argument, "{} is {} in one and {} in the other", what, a, b);
}

// Bridge numbers mean nothing in the other tree.
void fill_pci(Pci& pci, const Pci& other) {
  fill(pci.bus_id, other.bus_id);
  fill(pci.id, other.id);
  fill(pci.numa_node, other.numa_node);
  fill(pci.link, other.link);
  fill(pci.best_link, other.best_link);
}

void fill_gpu(Gpu& gpu, const Gpu& other) {
  require_same(gpu.pci.bus_id, other.pci.bus_id, fmt::format("GPU {}'s bus id", gpu.index));
  require_same(gpu.pci.id, other.pci.id, fmt::format("GPU {}'s PCI id", gpu.index));
  if (is_idle_link(gpu.pci) && other.pci.link) gpu.pci.link.reset();
  fill_pci(gpu.pci, other.pci);
  fill(gpu.model, other.model);
  for (auto field : {&Gpu::compute_capability, &Gpu::nvlinks_down, &Gpu::mig_instances})
    fill(gpu.*field, other.*field);
  for (auto field : {&Gpu::memory_gbyte_per_s, &Gpu::nvlink_gbyte_per_s, &Gpu::c2c_gbyte_per_s})
    fill(gpu.*field, other.*field);
  fill(gpu.memory_bytes, other.memory_bytes);
}

void fill_nic(Nic& nic, const Nic& other) {
  fill_pci(nic.pci, other.pci);
  fill(nic.name, other.name);
  fill(nic.model, other.model);
  fill(nic.rdma, other.rdma);
  fill(nic.gpu_direct, other.gpu_direct);
  fill(nic.ports, other.ports);
  for (Port& port : nic.ports) {
    const auto same = std::ranges::find_if(other.ports, [&](const Port& each) {
      return each.device == port.device && each.number == port.number;
    });
    if (same == other.ports.end()) continue;
    fill(port.interface, same->interface);
    fill(port.network, same->network);
    fill(port.state, same->state);
    fill(port.gbit_per_s, same->gbit_per_s);
    fill(port.mtu, same->mtu);
  }
}

bool is_same_nic(const Nic& a, const Nic& b) {
  const auto has_port = [](const Nic& nic, const std::string& name) {
    return std::ranges::count(nic.ports, name, &Port::device) > 0;
  };
  if (!a.pci.bus_id.empty() && a.pci.bus_id == b.pci.bus_id) return true;
  return (!a.name.empty() && a.name == b.name) || has_port(a, b.name) || has_port(b, a.name);
}

// Returns where each of the other's NICs is in `nics`.
std::vector<int> merge_nics(std::vector<Nic>& nics, const std::vector<Nic>& others) {
  const auto nameless = [](const std::vector<Nic>& list) {
    return std::ranges::all_of(list, &std::string::empty, &Nic::name);
  };
  const auto placeless = [](const std::vector<Nic>& list) {
    return std::ranges::all_of(list, [](const Nic& nic) { return nic.pci.bus_id.empty(); });
  };
  // One knows only names and the other only addresses. Devices are named in bus order, so like lists pair up.
  const bool by_order = !nics.empty() && !others.empty() &&
                        ((nameless(nics) && placeless(others)) || (nameless(others) && placeless(nics)));
  if (by_order && nics.size() != others.size()) {
    fail(ErrorCode::invalid_argument,
         "one has {} NICs and the other {}, with no name or bus id to match them by", nics.size(),
         others.size());
  }
  std::vector<int> places;
  for (const Nic& other : others) {
    auto same = by_order
                    ? nics.begin() + std::ssize(places)
                    : std::ranges::find_if(nics, [&](const Nic& nic) { return is_same_nic(nic, other); });
    if (same == nics.end()) {
      same = nics.insert(same, other);
      same->pci.bridge.reset();
    }
    fill_nic(*same, other);
    places.push_back(static_cast<int>(same - nics.begin()));
  }
  return places;
}

void copy_distances(const Hardware& from, const std::vector<int>& nic_places, Hardware& to) {
  const size_t devices = to.gpu_count() + to.nic_count();
  const auto place = [&](int device) {
    return device < from.gpu_count() ? device : to.nic_device(nic_places[device - from.gpu_count()]);
  };
  const int stated = static_cast<int>(from.stated_distances.size());
  if (stated > 0) to.stated_distances.resize(devices, std::vector(devices, Distance::unknown));
  for (int a = 0; a < stated; ++a) {
    for (int b = 0; b < stated; ++b) {
      Distance& distance = to.stated_distances[place(a)][place(b)];
      if (distance == Distance::unknown) distance = from.stated_distances[a][b];
    }
  }
}

std::vector<int> islands(const Hardware& hardware) {
  return HostType(std::make_shared<const Hardware>(hardware)).nvlink_island;
}

}  // namespace

Hardware merge(const Hardware& first, const Hardware& second) {
  // The fuller PCI tree is kept.
  const bool swap = second.bridges.size() > first.bridges.size();
  const Hardware& base = swap ? second : first;
  const Hardware& other = swap ? first : second;
  if (first.gpus && second.gpus && first.gpu_count() != second.gpu_count()) {
    fail(ErrorCode::invalid_argument, "one has {} GPUs and the other {}", first.gpu_count(),
         second.gpu_count());
  }
  if (base.nvlinks && other.nvlinks && islands(base) != islands(other)) {
    fail(ErrorCode::invalid_argument, "NVLink joins different GPUs in each");
  }

  Hardware merged = base;
  if (other.gpus) {
    std::vector<Gpu> gpus = base.known_gpus();
    for (size_t index = 0; index < other.gpus->size(); ++index) {
      if (index == gpus.size()) gpus.push_back({.index = (*other.gpus)[index].index});
      fill_gpu(gpus[index], (*other.gpus)[index]);
    }
    merged.gpus = std::move(gpus);
  }
  std::vector<Nic> nics = base.known_nics();
  const std::vector<int> other_places = merge_nics(nics, other.known_nics());
  if (other.nics) merged.nics = std::move(nics);
  std::vector<int> base_places(base.nic_count());
  for (int nic = 0; nic < base.nic_count(); ++nic) base_places[nic] = nic;
  merged.stated_distances.clear();
  copy_distances(base, base_places, merged);
  copy_distances(other, other_places, merged);

  if (other.numa_nodes.size() > base.numa_nodes.size() || (base.packages.empty() && !other.packages.empty()))
    merged.numa_nodes = other.numa_nodes;
  fill(merged.system, other.system);
  fill(merged.packages, other.packages);
  fill(merged.cores, other.cores);
  fill(merged.caches, other.caches);
  fill(merged.cpu_quota, other.cpu_quota);
  fill(merged.nvlinks, other.nvlinks);
  for (auto field : {&Hardware::nvswitches, &Hardware::rack_trays, &Hardware::rack_switch_trays})
    fill(merged.*field, other.*field);
  return merged;
}

}  // namespace weft
