#include <algorithm>
#include <map>

#include "support/text.h"
#include "topology/discover/sysfs.h"
#include "topology/probe/probe.h"
#include "topology/probe/run_program.h"
#include "topology/read/xml.h"

namespace weft {
namespace {

// A bond's neighbours are heard on its members.
const Port* find_port(const Hardware& hardware, const std::string& interface) {
  for (const Nic& nic : hardware.known_nics()) {
    for (const Port& port : nic.ports) {
      if (port.interface == interface || std::ranges::count(port.bond_members, interface) > 0) return &port;
    }
  }
  return nullptr;
}

Inventory read_neighbours(const Host& host, const std::string& report) {
  const XmlDocument xml(report, "lldp");
  Fabric fabric;
  std::map<std::string, int> switches;
  for (const pugi::xml_node heard : xml.root().children("interface")) {
    const Port* port = find_port(*host.hardware, heard.attribute("name").value());
    const pugi::xml_node chassis = heard.child("chassis");
    // Other servers are heard through a switch that passes LLDP on.
    const auto is = [&](const char* role) {
      return chassis.find_child_by_attribute("capability", "type", role).attribute("enabled").value() ==
             std::string_view("on");
    };
    if (port == nullptr || (is("Station") && !is("Bridge") && !is("Router"))) continue;

    // Switches often keep their factory name, so the chassis id tells them apart.
    std::string id = chassis.child_value("id");
    const auto [entry, is_new] = switches.try_emplace(id, static_cast<int>(fabric.switches.size()));
    if (is_new) {
      const std::string name = chassis.child("name") ? chassis.child_value("name") : id;
      std::erase(id, ':');
      fabric.switches.push_back({name, to_integer<uint64_t>(id, 16).value_or(0), "", Network::ethernet, 1});
    }
    std::optional<double> rate = port->gbit_per_s;
    if (rate && !port->bond_members.empty()) *rate /= static_cast<double>(port->bond_members.size());
    fabric.cables.push_back({{Cable::End::Kind::network_switch, entry->second},
                             {Cable::End::Kind::adapter, static_cast<int>(fabric.adapters.size())},
                             rate});
    fabric.adapters.push_back({0, port->device});
  }
  if (fabric.cables.empty()) return {.notes = {"the Ethernet switches are unknown: lldpd has heard none"}};
  return {.hosts = {{host.name}}, .fabric = std::move(fabric)};
}

}  // namespace

Inventory ask_lldpd(const Host& host) {
  const auto is_ethernet = [](const Nic& nic) {
    return nic.network() == Network::ethernet && nic.is_usable();
  };
  if (std::ranges::none_of(host.hardware->known_nics(), is_ethernet)) return {};
  // Debian keeps it off an ordinary user's PATH, and lets only the group adm run it.
  constexpr const char* kOnDebian = "/usr/sbin/lldpctl";
  const char* program = sysfs::exists(kOnDebian) ? kOnDebian : "lldpctl";
  try {
    return read_neighbours(host, run_program({program, "-f", "xml"}, "", std::chrono::seconds(5)));
  } catch (const Failure& failure) {
    const bool is_missing = failure.code() == ErrorCode::unsupported && !sysfs::exists(program);
    return {.notes = {fmt::format("the Ethernet switches are unknown: {}",
                                  is_missing ? "lldpd is not installed"
                                             : "lldpd is not running, or does not answer this user")}};
  }
}

}  // namespace weft
