#include "topology/model/topology.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "topology/model/validate.h"

namespace weft {
namespace {

// Equal hardware has equal fingerprints, and unequal hardware seldom has.
size_t fingerprint(const Hardware& hardware) {
  size_t hash = hardware.cpu_count();
  const auto mix = [&]<class T>(const T& value) { hash = hash * 1000003 + std::hash<T>{}(value); };
  for (const NumaNode& node : hardware.numa_nodes) mix(node.bytes);
  for (const Gpu& gpu : hardware.known_gpus()) mix(gpu.pci.bus_id);
  for (const Nic& nic : hardware.known_nics()) {
    mix(nic.name);
    mix(nic.gbit_per_s());
  }
  return hash;
}

std::optional<int> nic_of_adapter(const Host& host, const Adapter& adapter) {
  std::string_view device = adapter.name;
  for (const PortAddress& address : host.addresses) {
    if (adapter.guid != 0 && address.guid == adapter.guid) device = address.device;
  }
  const std::vector<Nic>& nics = host.hardware->known_nics();
  for (int nic = 0; nic < std::ssize(nics) && !device.empty(); ++nic) {
    const auto named = [&](const Port& port) { return port.device == device || port.interface == device; };
    if (nics[nic].name == device || std::ranges::any_of(nics[nic].ports, named)) return nic;
  }
  return std::nullopt;
}

}  // namespace

Topology::Topology(Inventory inventory) : inventory_(std::move(inventory)) {
  find_types();
  find_domains();
  if (inventory_.fabric) {
    validate(*inventory_.fabric, inventory_.hosts.size());
    assign_switch_levels(*inventory_.fabric);
  }
  levels_ = find_switch_levels(fabric());
  find_uplinks();
}

void Topology::find_types() {
  const auto unknown = std::make_shared<const Hardware>();
  // The keys keep each address taken, so that it cannot come to mean other hardware.
  std::unordered_map<std::shared_ptr<const Hardware>, int> by_address;
  std::unordered_multimap<size_t, int> by_content;
  const auto find_or_add = [&](const std::shared_ptr<const Hardware>& hardware) {
    const size_t key = fingerprint(*hardware);
    for (auto [like, end] = by_content.equal_range(key); like != end; ++like) {
      if (*types_[like->second].hardware == *hardware) return like->second;
    }
    validate(*hardware);
    types_.emplace_back(hardware);
    return by_content.emplace(key, static_cast<int>(types_.size()) - 1)->second;
  };
  for (Host& host : inventory_.hosts) {
    const auto [entry, is_new] = by_address.try_emplace(host.hardware ? host.hardware : unknown);
    if (is_new) entry->second = find_or_add(entry->first);
    type_of_host_.push_back(entry->second);
    HostType& type = types_[entry->second];
    host.hardware = type.hardware;
    ++type.hosts;
  }
}

void Topology::find_domains() {
  std::vector<NvlinkDomain> found;
  std::map<std::string_view, int> by_fabric;
  for (int index = 0; index < host_count(); ++index) {
    const Hardware& parts = hardware(index);
    // Slurm's blocks are how sites tell it of their racks, but are only racks where the hardware comes in
    // them.
    const Host& each = host(index);
    const std::string& rack =
        each.nvlink_fabric.empty() && parts.rack_trays ? each.block : each.nvlink_fabric;
    const int first = static_cast<int>(domain_of_gpu_.size());
    first_gpu_.push_back(first);
    for (int gpu = 0; gpu < parts.gpu_count(); ++gpu) {
      const int island = type(index).nvlink_island[gpu];
      int domain = island == gpu ? static_cast<int>(found.size()) : domain_of_gpu_[first + island];
      if (island == gpu && !rack.empty() && each.nvlink_fabric_fault.empty() &&
          parts.switch_nvlinks(gpu) > 0) {
        domain = by_fabric.try_emplace(rack, domain).first->second;
      }
      if (domain == std::ssize(found)) found.emplace_back();
      domain_of_gpu_.push_back(domain);
      ++found[domain].gpus;
      if (found[domain].hosts.empty() || found[domain].hosts.back() != index)
        found[domain].hosts.push_back(index);
    }
  }
  std::vector<int> renumbered;
  for (NvlinkDomain& domain : found) {
    renumbered.push_back(domain.gpus > 1 ? static_cast<int>(domains_.size()) : -1);
    if (domain.gpus > 1) domains_.push_back(std::move(domain));
  }
  for (int& domain : domain_of_gpu_) domain = renumbered[domain];
}

void Topology::find_uplinks() {
  first_uplink_.assign(host_count() + 1, 0);
  for (const Attachment& attachment : find_attachments(fabric())) {
    if (!attachment.host) continue;
    const int owner = *attachment.host;
    Uplink uplink{attachment};
    if (attachment.adapter) uplink.nic = nic_of_adapter(host(owner), fabric().adapters[*attachment.adapter]);
    if (uplink.nic) uplink.rail = type(owner).rail_of_nic(*uplink.nic);
    uplinks_.push_back(uplink);
    ++first_uplink_[owner + 1];
  }
  for (int index = 0; index < host_count(); ++index) first_uplink_[index + 1] += first_uplink_[index];
  std::ranges::sort(uplinks_, {}, [&](const Uplink& uplink) {
    const Attachment& at = uplink.attachment;
    const std::string_view name = at.adapter ? fabric().adapters[*at.adapter].name : std::string_view();
    return std::tuple(at.host, !uplink.rail, uplink.rail, name.size(), name, at.cable);
  });
}

std::optional<int> Topology::nvlink_domain_of(int host, int gpu) const {
  const int domain = domain_of_gpu_[first_gpu_[host] + gpu];
  return domain < 0 ? std::nullopt : std::optional(domain);
}

const Fabric& Topology::fabric() const {
  static const Fabric unknown;
  return inventory_.fabric ? *inventory_.fabric : unknown;
}

std::span<const Uplink> Topology::uplinks(int host) const {
  return {uplinks_.begin() + first_uplink_[host], uplinks_.begin() + first_uplink_[host + 1]};
}

Summary Topology::summary() const {
  Summary summary;
  if (inventory_.fabric) {
    summary.switches = static_cast<int>(inventory_.fabric->switches.size());
  }
  if (host_count() == 0) return summary;
  summary.hosts = host_count();

  int gpus = 0;
  int nics = 0;
  for (const HostType& each : types_) {
    gpus += each.hosts * each.hardware->gpu_count();
    nics += each.hosts * each.hardware->nic_count();
  }
  const auto all_say = [&](auto list) {
    return std::ranges::all_of(types_,
                               [&](const HostType& each) { return (*each.hardware.*list).has_value(); });
  };
  if (all_say(&Hardware::gpus)) summary.gpus = gpus;
  if (all_say(&Hardware::nics)) summary.nics = nics;
  if (all_say(&Hardware::nvlinks)) {
    std::vector<int>& sizes = summary.nvlink_domains.emplace();
    for (const NvlinkDomain& domain : domains_) sizes.push_back(domain.gpus);
  }
  return summary;
}

}  // namespace weft
