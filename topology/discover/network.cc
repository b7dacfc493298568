#include "topology/discover/network.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <net/if_arp.h>

#include <algorithm>
#include <array>
#include <set>

#include "support/text.h"
#include "topology/model/notation.h"

namespace weft {
namespace {

using sysfs::Path;

std::vector<std::string> bond_members(const Path& interface) {
  const std::string members = sysfs::read(interface / "bonding/slaves");
  const std::vector<std::string_view> names = split(members);
  return {names.begin(), names.end()};
}

bool is_switched_off(const Path& interface) {
  return (to_integer(sysfs::read(interface / "flags"), 16).value_or(IFF_UP) & IFF_UP) == 0;
}

// Takes the RoCE v2 GID that can be routed: an IPv4 address before a global IPv6 one before a link-local one.
void choose_gid(const Path& folder, Port& port, PortAddress& address) {
  int best = 0;
  for (const std::string& index : sysfs::list(folder / "gids")) {
    // Reading the type of an empty entry fails.
    if (sysfs::read(folder / "gid_attrs/types" / index) != "RoCE v2") continue;
    in6_addr gid{};
    if (::inet_pton(AF_INET6, sysfs::read(folder / "gids" / index).c_str(), &gid) != 1) continue;
    const int merit = IN6_IS_ADDR_UNSPECIFIED(&gid) ? 0
                      : IN6_IS_ADDR_LINKLOCAL(&gid) ? 1
                      : IN6_IS_ADDR_V4MAPPED(&gid)  ? 3
                                                    : 2;
    if (merit <= best) continue;
    best = merit;
    std::array<char, INET6_ADDRSTRLEN> text{};
    address.roce_v2_gid = ::inet_ntop(AF_INET6, &gid, text.data(), text.size());
    port.roce_v2_gid_index = to_integer(index);
    port.interface = sysfs::read(folder / "gid_attrs/ndevs" / index);
  }
}

void add_rdma_device(const Path& root, const std::string& name, bool gpu_direct, NetworkDevices& found) {
  const Path device = root / "sys/class/infiniband" / name;
  Nic nic{.name = name, .pci = {.bus_id = sysfs::bus_id_of(device)}, .rdma = true};
  // Software devices cannot reach a GPU. For the others, dma-buf may serve where the module is not loaded.
  if (sysfs::exists(device / "parent")) {
    nic.gpu_direct = false;
  } else if (gpu_direct) {
    nic.gpu_direct = true;
  }
  std::string guid = sysfs::read(device / "node_guid");
  std::erase(guid, ':');
  const std::vector<std::string> interfaces = sysfs::list(device / "device/net");

  for (const std::string& number : sysfs::list(device / "ports")) {
    const Path folder = device / "ports" / number;
    const std::string layer = sysfs::read(folder / "link_layer");
    Port port{.device = name, .number = to_integer(number).value_or(1)};
    PortAddress address{name, port.number, to_integer<uint64_t>(guid, 16).value_or(0)};
    port.network = layer == "InfiniBand" ? Network::infiniband
                   : layer == "Ethernet" ? Network::ethernet
                                         : Network::unknown;
    port.state = rdma_port_state(to_integer(sysfs::read(folder / "state").substr(0, 1)).value_or(0));
    // A port that is down still shows a rate.
    if (port.state != PortState::down) port.gbit_per_s = leading_rate(sysfs::read(folder / "rate"));
    if (port.network == Network::ethernet) choose_gid(folder, port, address);
    if (port.interface.empty() && nic.ports.size() < interfaces.size())
      port.interface = interfaces[nic.ports.size()];

    if (port.network == Network::ethernet && !port.interface.empty()) {
      const Path interface = root / "sys/class/net" / port.interface;
      port.bond_members = bond_members(interface);
      // The device shows one member's rate, and the bond their sum.
      const std::optional<double> mbit = leading_rate(sysfs::read(interface / "speed"));
      if (!port.bond_members.empty() && mbit) port.gbit_per_s = *mbit / 1000;
      if (is_switched_off(interface)) port.state = PortState::unused;
    } else if (port.network == Network::infiniband && sysfs::read(folder / "phys_state") == "3: Disabled") {
      port.state = PortState::unused;
    }
    nic.ports.push_back(std::move(port));
    found.addresses.push_back(std::move(address));
  }
  if (!nic.ports.empty()) found.nics.push_back(std::move(nic));
}

std::optional<Nic> read_interface(const Path& interfaces, const std::string& name) {
  const Path folder = interfaces / name;
  const std::vector<std::string> members = bond_members(folder);
  const bool physical = sysfs::exists(folder / "device") || !members.empty();
  if (to_integer(sysfs::read(folder / "type")) != ARPHRD_ETHER || sysfs::exists(folder / "bonding_slave"))
    return std::nullopt;
  // Of the virtual interfaces, only a container's own leads anywhere: not bridges, their ports, or VLANs.
  const auto is_layered = [](const std::string& entry) {
    return entry == "bridge" || entry == "master" || entry.starts_with("lower_");
  };
  if (!physical && (is_switched_off(folder) || std::ranges::any_of(sysfs::list(folder), is_layered)))
    return std::nullopt;

  Port port{.device = name, .interface = name, .network = Network::ethernet, .bond_members = members};
  port.state = is_switched_off(folder)                  ? PortState::unused
               : sysfs::read(folder / "carrier") == "0" ? PortState::down
                                                        : PortState::up;
  if (const auto mbit = leading_rate(sysfs::read(folder / "speed"))) port.gbit_per_s = *mbit / 1000;
  port.mtu = to_integer(sysfs::read(folder / "mtu"));
  const std::string bus_id = sysfs::bus_id_of(members.empty() ? folder : interfaces / members.front());
  return Nic{.name = name, .pci = {.bus_id = bus_id}, .rdma = false, .gpu_direct = false, .ports = {port}};
}

}  // namespace

NetworkDevices list_network_devices(const Path& root) {
  NetworkDevices found;
  const bool peer_memory = sysfs::exists(root / "sys/module/nvidia_peermem") ||
                           sysfs::exists(root / "sys/kernel/mm/memory_peers/nv_mem");
  for (const std::string& name : sysfs::list(root / "sys/class/infiniband"))
    add_rdma_device(root, name, peer_memory, found);

  std::set<std::string> taken;  // interfaces and bus ids
  for (const Nic& nic : found.nics) {
    if (!nic.pci.bus_id.empty()) taken.insert(nic.pci.bus_id);
    for (const Port& port : nic.ports) taken.insert(port.interface);
  }
  for (const std::string& name : sysfs::list(root / "sys/class/net")) {
    std::optional<Nic> nic =
        taken.contains(name) ? std::nullopt : read_interface(root / "sys/class/net", name);
    if (nic && (nic->pci.bus_id.empty() || !taken.contains(nic->pci.bus_id)))
      found.nics.push_back(std::move(*nic));
  }
  return found;
}

}  // namespace weft
