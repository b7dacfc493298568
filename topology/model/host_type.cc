#include "topology/model/host_type.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "topology/model/disjoint_sets.h"

namespace weft {
namespace {

// A NIC this much slower than the host's fastest is there for management.
constexpr double kManagementRatio = 8;

std::vector<int> find_islands(const Hardware& hardware) {
  DisjointSets sets(hardware.gpu_count());
  std::map<int, int> first_on_switch;
  for (const NvLink& link : hardware.known_nvlinks()) {
    if (link.end == NvLink::End::gpu) sets.join(link.gpu, link.peer);
    if (link.end == NvLink::End::nvswitch) {
      sets.join(link.gpu, first_on_switch.try_emplace(link.peer, link.gpu).first->second);
    }
  }
  std::vector<int> islands(hardware.gpu_count());
  for (int gpu = 0; gpu < hardware.gpu_count(); ++gpu) islands[gpu] = sets.find(gpu);
  return islands;
}

// A NIC that does not say is taken to be as fast as the fastest.
std::vector<double> nic_rates(const Hardware& hardware) {
  double fastest = 1;
  for (const Nic& nic : hardware.known_nics()) fastest = std::max(fastest, nic.gbit_per_s().value_or(0));
  std::vector<double> rates;
  rates.reserve(hardware.nic_count());
  for (const Nic& nic : hardware.known_nics()) rates.push_back(nic.gbit_per_s().value_or(fastest));
  return rates;
}

// InfiniBand and Ethernet do not reach each other, and the one with less bandwidth is there for storage.
void keep_one_network(const Hardware& hardware, const std::vector<double>& rates, std::vector<int>& nics) {
  const auto works_on = [&](int index) {
    const Nic& nic = hardware.known_nics()[index];
    return nic.is_usable() ? nic.network() : Network::unknown;
  };
  std::map<Network, double> total;
  for (const int nic : nics) total[works_on(nic)] += rates[nic];
  const Network lesser =
      total[Network::ethernet] > total[Network::infiniband] ? Network::infiniband : Network::ethernet;
  std::erase_if(nics, [&](int nic) { return works_on(nic) == lesser; });
}

// The NICs fit for collectives: those with RDMA if there are any, and not the far slower ones.
std::vector<int> data_nics(const Hardware& hardware, const std::vector<double>& rates) {
  const std::vector<Nic>& nics = hardware.known_nics();
  const bool any_rdma =
      std::ranges::any_of(nics, [](const Nic& nic) { return nic.rdma == true && nic.is_usable(); });
  std::vector<int> chosen;
  double fastest = 0;
  for (int index = 0; index < hardware.nic_count(); ++index) {
    const Nic& nic = nics[index];
    if (any_rdma && nic.rdma != true) continue;
    if (!nic.is_usable() && nic.rdma != true) continue;
    chosen.push_back(index);
    if (nic.is_usable()) fastest = std::max(fastest, rates[index]);
  }
  std::erase_if(chosen, [&](int nic) { return rates[nic] * kManagementRatio <= fastest; });
  keep_one_network(hardware, rates, chosen);
  return chosen;
}

// Traffic that stays among PCIe switches is equally fast however many it crosses.
Distance reach(const Hardware& hardware, int gpu, int nic) {
  return std::max(hardware.distance(gpu, hardware.nic_device(nic)), Distance::pcie_switches);
}

std::vector<std::optional<int>> assign(const Hardware& hardware, const std::vector<int>& nics,
                                       const std::vector<double>& rates) {
  std::vector<std::optional<int>> chosen(hardware.gpu_count());
  std::vector<int> load(hardware.nic_count());
  // GPUs with a near NIC choose first, so that the others see which NICs are taken.
  for (int limit = 0; limit <= static_cast<int>(Distance::unknown); ++limit) {
    for (int gpu = 0; gpu < hardware.gpu_count() && !nics.empty(); ++gpu) {
      if (chosen[gpu]) continue;
      const int best = std::ranges::min(nics, {}, [&](int nic) {
        return std::tuple(reach(hardware, gpu, nic), !hardware.known_nics()[nic].is_usable(),
                          (load[nic] + 1) / rates[nic], load[nic],
                          hardware.distance(gpu, hardware.nic_device(nic)),
                          hardware.known_nics()[nic].ports.size());
      });
      if (static_cast<int>(reach(hardware, gpu, best)) > limit) continue;
      chosen[gpu] = best;
      ++load[best];
    }
  }
  return chosen;
}

// The hardware with those NICs working that seem to have failed rather than to be spare. Such a NIC is on a
// card with no working port, and most cards of its model and network work.
Hardware repaired(Hardware hardware, const std::vector<int>& nics) {
  const std::vector<Nic> found = hardware.known_nics();
  const auto card_of = [&](int nic) {
    const std::string& bus_id = found[nic].pci.bus_id;
    return bus_id.empty() ? std::to_string(nic) : bus_id.substr(0, bus_id.rfind('.'));
  };
  std::vector<Nic> fixed = found;
  for (const int nic : nics) {
    if (found[nic].is_usable()) continue;
    std::set<std::string> cards;
    std::set<std::string> working;
    for (const int other : nics) {
      if (found[other].pci.id != found[nic].pci.id || found[other].network() != found[nic].network())
        continue;
      cards.insert(card_of(other));
      if (found[other].is_usable()) working.insert(card_of(other));
    }
    if (2 * working.size() > cards.size() && !working.contains(card_of(nic)))
      fixed[nic].ports.front().state = PortState::up;
  }
  hardware.nics = std::move(fixed);
  return hardware;
}

std::vector<int> find_rails(const Hardware& hardware, const std::vector<int>& nics,
                            const std::vector<double>& rates) {
  std::vector<int> rails;
  const auto add = [&](int nic) {
    if (std::ranges::find(rails, nic) == rails.end()) rails.push_back(nic);
  };
  if (hardware.gpu_count() == 0) return nics;
  const std::vector<std::optional<int>> as_built = assign(hardware, nics, rates);
  for (const std::optional<int>& nic : as_built) {
    if (nic) add(*nic);
  }
  // Some hosts put several like NICs beside each GPU.
  for (int gpu = 0; gpu < hardware.gpu_count(); ++gpu) {
    const std::optional<int>& own = as_built[gpu];
    for (const int nic : nics) {
      const bool beside = reach(hardware, gpu, nic) == Distance::pcie_switches;
      if (own && beside && rates[nic] == rates[*own] && hardware.known_nics()[nic].is_usable()) add(nic);
    }
  }
  return rails;
}

}  // namespace

HostType::HostType(std::shared_ptr<const Hardware> parts)
    : hardware(std::move(parts)), nvlink_island(find_islands(*hardware)) {
  const std::vector<double> rates = nic_rates(*hardware);
  std::vector<int> nics = data_nics(*hardware, rates);
  rails = find_rails(*hardware, nics, rates);
  const auto usable = [&](int nic) { return hardware->known_nics()[nic].is_usable(); };

  // A NIC that fails keeps its rail, so that the others keep their numbers, unless a spare one stands in.
  if (!std::ranges::all_of(nics, usable)) {
    const std::vector<int> whole = find_rails(repaired(*hardware, nics), nics, rates);
    if (std::ranges::all_of(rails, [&](int nic) { return std::ranges::count(whole, nic) > 0; }))
      rails = whole;
  }

  // A GPU whose NIC is down borrows another rail: the host's other NICs may be on another network.
  if (std::ranges::any_of(rails, usable)) nics = rails;
  std::erase_if(nics, std::not_fn(usable));
  std::ranges::sort(nics);
  nic_of_gpu = assign(*hardware, nics, rates);
}

std::optional<int> HostType::rail_of_nic(int nic) const {
  const auto found = std::ranges::find(rails, nic);
  if (found == rails.end()) return std::nullopt;
  return static_cast<int>(found - rails.begin());
}

}  // namespace weft
