#include "tools/check/find_layout.h"

#include <cmath>
#include <map>

#include "support/text.h"
#include "topology/model/affinity.h"
#include "topology/model/commonest.h"
#include "transport/network/network_links.h"

namespace weft::checking {
namespace {

// What one thread can keep going. Over RDMA it touches no byte, and over TCP the kernel copies each.
constexpr double kRdmaGbitPerStream = 200;
constexpr double kTcpGbitPerStream = 15;
constexpr int kMostStreams = 8;

template <class Key>
Key commonest_of(const std::vector<Key>& keys) {
  std::map<Key, int> tally;
  for (const Key& key : keys) ++tally[key];
  return commonest(tally).first;
}

double nvlink_rate(const Hardware& hardware, int from, int to) {
  const int links = hardware.direct_nvlinks(from, to) +
                    std::min(hardware.switch_nvlinks(from), hardware.switch_nvlinks(to));
  return links * hardware.known_gpus()[from].nvlink_gbyte_per_s.value_or(0);
}

class Builder {
 public:
  Builder(const Topology& topology, std::span<const RankFacts> ranks) : topology_(topology), ranks_(ranks) {
    std::map<int, std::vector<int>> by_leader;
    for (int rank = 0; rank < std::ssize(ranks); ++rank) by_leader[ranks[rank].leader].push_back(rank);
    for (const auto& [leader, its_ranks] : by_leader) {
      const std::optional<int> found = find_host(topology, ranks[leader].host_name);
      if (!found) fail(ErrorCode::internal, "the topology lacks {}", ranks[leader].host_name);
      places_.push_back(*found);
      const std::vector<Package>& packages = topology.hardware(*found).packages;
      layout_.hosts.push_back({ranks[leader].host_name, its_ranks,
                               packages.empty() ? "" : packages.front().model,
                               topology.host(*found).nvlink_fabric});
      add_gpus(layout_.host_count() - 1);
      add_nics(layout_.host_count() - 1);
    }
    layout_.has_nccl = std::ranges::all_of(
        ranks, [](const RankFacts& one) { return one.has_nccl || one.gpu_bus_ids.empty(); });
  }

  Layout build(int streams) && {
    if (layout_.host_count() < 2) return std::move(layout_);
    add_rails();
    for (Rail& rail : layout_.rails) rail.streams = streams > 0 ? streams : streams_for(rail);
    if (layout_.has_nccl) add_gpu_rails();
    return std::move(layout_);
  }

 private:
  const HostType& type_of(int host) const { return topology_.type(places_[host]); }

  // Where ranks see the same GPUs, they take them in turn.
  void add_gpus(int host) {
    HostSlot& slot = layout_.hosts[host];
    const Hardware& hardware = *type_of(host).hardware;
    std::map<std::string, std::vector<int>> seen_by;
    for (const int rank : slot.ranks) {
      for (const std::string& bus_id : ranks_[rank].gpu_bus_ids) seen_by[bus_id].push_back(rank);
    }
    slot.nccl_version = ranks_[slot.ranks.front()].nccl_version;
    slot.gpu_access = ranks_[slot.ranks.front()].gpu_access;
    for (const int rank : slot.ranks) slot.gpu_access.is_limited &= ranks_[rank].gpu_access.is_limited;
    std::vector<std::optional<int>>& known = gpu_places_.emplace_back();
    for (const auto& [bus_id, ranks] : seen_by)
      known.push_back(find_gpu(topology_.host(places_[host]), bus_id));
    for (const auto& [bus_id, ranks] : seen_by) {
      const size_t place = slot.gpus.size();
      GpuSlot& gpu = slot.gpus.emplace_back(
          GpuSlot{.name = "GPU " + bus_id, .rank = ranks[place % ranks.size()], .bus_id = bus_id});
      const std::vector<std::string>& visible = ranks_[gpu.rank].gpu_bus_ids;
      const std::optional<int> own = known[place];
      for (const auto& [other, unused] : seen_by) {
        const std::optional<int> far = known[gpu.ordinals.size()];
        const auto found = std::ranges::find(visible, other);
        gpu.ordinals.push_back(found == visible.end() ? -1 : static_cast<int>(found - visible.begin()));
        gpu.nvlink_rates.push_back(own && far ? nvlink_rate(hardware, *own, *far) : 0);
      }
      if (!own) continue;
      const Gpu& facts = hardware.known_gpus()[*own];
      gpu.name = fmt::format("GPU{}", facts.index);
      gpu.model = facts.model;
      if (!facts.mig_instances) gpu.memory_rate = facts.memory_gbyte_per_s;
      gpu.host_link_rate =
          facts.c2c_gbyte_per_s > 0.0 ? facts.c2c_gbyte_per_s : hardware.pcie_gbyte_per_s(*own);
    }
  }

  void add_nics(int host) {
    const HostType& type = type_of(host);
    const std::vector<Nic>& nics = type.hardware->known_nics();
    const auto is_virtual = [](const Nic& nic) { return nic.pci.bus_id.empty() && nic.rdma != true; };
    for (int nic = 0; nic < std::ssize(nics); ++nic) {
      const Affinity way = affinity_of_nic(type, nic);
      // Beside a real NIC, the virtual ones belong to containers, which come and go.
      const bool is_lasting = !is_virtual(nics[nic]) || std::ranges::all_of(nics, is_virtual);
      layout_.hosts[host].nics.push_back({printable(way.ucx_device), nics[nic].is_usable(),
                                          is_lasting && type.rail_of_nic(nic).has_value(),
                                          nics[nic].pci.bus_id.empty() ? std::nullopt : way.port.gbit_per_s});
    }
  }

  int leaf_of(int host, int nic) {
    const std::span<const Uplink> uplinks = topology_.uplinks(places_[host]);
    auto found = std::ranges::find(uplinks, std::optional(nic), &Uplink::nic);
    // Slurm's files name no NIC.
    if (found == uplinks.end())
      found = std::ranges::find_if(uplinks, [](const Uplink& uplink) { return !uplink.nic; });
    if (found == uplinks.end()) return kUnknownLeaf;
    const int network_switch = found->attachment.network_switch;
    const auto [entry, is_new] =
        leaf_numbers_.try_emplace(network_switch, static_cast<int>(layout_.leaves.size()));
    if (is_new) layout_.leaves.push_back(printable(topology_.fabric().switches[network_switch].name));
    return entry->second;
  }

  // By its place or, on a host with another number of rails than most, by its name.
  std::optional<int> nic_on(int host, size_t rail, size_t rails, const std::string& name) const {
    const HostType& type = type_of(host);
    if (type.rails.size() == rails) return type.rails[rail];
    for (int nic = 0; nic < type.hardware->nic_count(); ++nic) {
      if (affinity_of_nic(type, nic).ucx_device == name) return nic;
    }
    return std::nullopt;
  }

  void add_rails() {
    std::vector<size_t> counts;
    counts.reserve(layout_.hosts.size());
    for (int host = 0; host < layout_.host_count(); ++host) counts.push_back(type_of(host).rails.size());
    const size_t rails = commonest_of(counts);
    for (size_t rail = 0; rail < rails; ++rail) add_rail(rail, rails);
    if (!layout_.rails.empty()) return;
    Rail& any = layout_.rails.emplace_back(Rail{.name = "the network"});
    for (const HostSlot& host : layout_.hosts) any.ends.push_back({.rank = host.ranks.front()});
  }

  void add_rail(size_t number, size_t rails) {
    std::vector<std::tuple<std::string, bool>> kinds;
    std::vector<std::optional<double>> rates;
    for (int host = 0; host < layout_.host_count(); ++host) {
      const HostType& type = type_of(host);
      if (type.rails.size() != rails) continue;
      const Nic& nic = type.hardware->known_nics()[type.rails[number]];
      const Affinity way = affinity_of_nic(type, type.rails[number]);
      kinds.emplace_back(way.ucx_device, nic.rdma == true);
      // A virtual interface states a rate that means nothing.
      rates.push_back(nic.pci.bus_id.empty() ? std::nullopt : way.port.gbit_per_s);
    }
    const auto [name, rdma] = commonest_of(kinds);
    if (!NetworkLinks::user_allows(name, rdma)) return;
    rail_numbers_[static_cast<int>(number)] = layout_.rail_count();
    Rail rail{.name = printable(name), .rdma = rdma, .port_gbit_per_s = commonest_of(rates)};
    for (int host = 0; host < layout_.host_count(); ++host) {
      const std::vector<int>& ranks = layout_.hosts[host].ranks;
      const int rank = ranks[number % ranks.size()];
      const std::optional<int> nic = nic_on(host, number, rails, name);
      if (!nic) {
        rail.ends.push_back({rank, name, kUnknownLeaf, "the host has no such device"});
        continue;
      }
      const Affinity way = affinity_of_nic(type_of(host), *nic);
      rail.ends.push_back({.rank = rank,
                           .device = way.ucx_device,
                           .leaf = leaf_of(host, *nic),
                           .mtu = way.port.is_usable() ? way.port.mtu : std::nullopt});
    }
    layout_.rails.push_back(std::move(rail));
  }

  int streams_for(const Rail& rail) const {
    const double each = rail.rdma ? kRdmaGbitPerStream : kTcpGbitPerStream;
    int streams =
        std::min(static_cast<int>(std::ceil(rail.port_gbit_per_s.value_or(0) / each)), kMostStreams);
    for (const Rail::End& end : rail.ends) streams = std::min(streams, ranks_[end.rank].cores);
    return std::max(streams, 1);
  }

  void add_gpu_rails() {
    for (size_t gpu = 0;; ++gpu) {
      Rail rail{.from_gpu = true, .ends = std::vector<Rail::End>(layout_.hosts.size())};
      std::vector<std::string> names;
      std::vector<std::optional<int>> near;
      for (int host = 0; host < layout_.host_count(); ++host) {
        if (gpu >= layout_.hosts[host].gpus.size()) continue;
        const GpuSlot& slot = layout_.hosts[host].gpus[gpu];
        rail.ends[host] = {.rank = slot.rank, .device = slot.name, .gpu = slot.ordinals[gpu]};
        names.push_back(slot.name);
        const std::optional<int> place = gpu_places_[host][gpu];
        const std::optional<int> nic = place ? type_of(host).nic_of_gpu[*place] : std::nullopt;
        near.push_back(nic ? type_of(host).rail_of_nic(*nic) : std::nullopt);
      }
      if (names.size() < 2) return;
      rail.name = commonest_of(names);
      if (const std::optional<int> usual = commonest_of(near); usual && rail_numbers_.contains(*usual)) {
        const Rail& carrier = layout_.rails[rail.carrier.emplace(rail_numbers_[*usual])];
        rail.rdma = carrier.rdma;
        for (int host = 0; host < layout_.host_count(); ++host)
          rail.ends[host].leaf = carrier.ends[host].leaf;
      }
      layout_.rails.push_back(std::move(rail));
    }
  }

  const Topology& topology_;
  std::span<const RankFacts> ranks_;
  Layout layout_;
  std::vector<int> places_;                                  // of the hosts, in the topology
  std::vector<std::vector<std::optional<int>>> gpu_places_;  // of their GPUs, in their hardware
  std::map<int, int> leaf_numbers_;                          // from the topology's numbers to the layout's
  std::map<int, int> rail_numbers_;
};

}  // namespace

std::optional<int> find_host(const Topology& topology, std::string_view name) {
  const auto without_domain = [](std::string_view whole) { return whole.substr(0, whole.find('.')); };
  std::optional<int> found;
  for (int host = 0; host < topology.host_count(); ++host) {
    if (topology.host(host).name == name) return host;
    if (without_domain(topology.host(host).name) == without_domain(name)) found = host;
  }
  return found;
}

Layout find_layout(const Topology& topology, std::span<const RankFacts> ranks, int streams) {
  return Builder(topology, ranks).build(streams);
}

}  // namespace weft::checking
