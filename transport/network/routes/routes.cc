#include "transport/network/routes/routes.h"

#include <algorithm>
#include <map>
#include <span>

namespace weft::network {
namespace {

bool has_address(const NetAddress& host, const IpAddress& address) {
  return std::ranges::count(host.interfaces, address, &Interface::address) != 0;
}

// Our interface that leads to the peer's `remote`-th, if any can.
std::optional<int> interface_towards(int remote, const NetAddress& mine, const NetAddress& theirs) {
  const auto index_of = [&](const IpAddress& address) -> std::optional<int> {
    const auto found = std::ranges::find(mine.interfaces, address, &Interface::address);
    if (found == mine.interfaces.end()) return std::nullopt;
    return static_cast<int>(found - mine.interfaces.begin());
  };
  const Interface& target = theirs.interfaces[remote];
  if (mine.network_stack == theirs.network_stack) return index_of(target.address).value_or(0);
  // An address that both hosts have, such as a container bridge's, leads each back to itself.
  if (target.is_loopback || has_address(mine, target.address)) return std::nullopt;

  // The subnet comes first, since a link that is down has no route. Several NICs in one are paired in order.
  std::vector<int> neighbours;
  for (int local = 0; local < std::ssize(mine.interfaces); ++local) {
    const Interface& source = mine.interfaces[local];
    if (target.address.in_subnet(source.address, source.mask) && !has_address(theirs, source.address))
      neighbours.push_back(local);
  }
  const auto before = std::ranges::count_if(
      std::span(theirs.interfaces).first(remote),
      [&](const auto& other) { return other.address.in_subnet(target.address, target.mask); });
  if (!neighbours.empty()) return neighbours[before % neighbours.size()];
  const std::optional<IpAddress> source = target.address.source_towards();
  return source && !has_address(theirs, *source) ? index_of(*source) : std::nullopt;
}

// A link that is down reports no rate and no place, and keeps its rank among its like for when it comes back.
int rate_between(const Interface& local, const Interface& remote) {
  if (local.has_carrier && remote.has_carrier) return std::min(local.megabits, remote.megabits);
  return local.has_carrier ? local.megabits : remote.has_carrier ? remote.megabits : -1;
}

}  // namespace

std::vector<RoutePlan> socket_routes(const NetworkOptions& options, const NetAddress& mine,
                                     const NetAddress& theirs) {
  std::map<std::tuple<bool, bool, bool, int, bool>, std::vector<RoutePlan>> tiers;
  for (int remote = 0; remote < std::ssize(theirs.interfaces); ++remote) {
    const std::optional<int> local = interface_towards(remote, mine, theirs);
    if (!local) continue;
    const Interface& from = mine.interfaces[*local];
    const Interface& to = theirs.interfaces[remote];
    const bool carries_data = from.carries_data && to.carries_data;
    const bool is_far = !options.near_devices.empty() && from.has_carrier && !is_near(options, from.name);
    tiers[{!carries_data, !to.is_loopback, is_far, -rate_between(from, to),
           !to.address.in_subnet(from.address, from.mask)}]
        .push_back({{false, *local, remote}, false, carries_data});
  }

  std::vector<RoutePlan> routes;
  for (auto& [merit, equals] : tiers) {
    // In an order that both ends see alike, so that ranks with the same turn share their connections.
    std::ranges::sort(equals, {}, [&](const RoutePlan& route) {
      const IpAddress& address = theirs.interfaces[route.ends.remote].address;
      return std::pair(!address.is_v4(), address);
    });
    // A second address adds nothing to a NIC, and waits in case the first leads nowhere.
    std::vector<RoutePlan> rails;
    std::vector<RoutePlan> aliases;
    for (const RoutePlan& route : equals) {
      const bool is_alias = std::ranges::any_of(rails, [&](const RoutePlan& rail) {
        return mine.interfaces[rail.ends.local].name == mine.interfaces[route.ends.local].name ||
               theirs.interfaces[rail.ends.remote].name == theirs.interfaces[route.ends.remote].name;
      });
      (is_alias ? aliases : rails).push_back(route);
    }
    for (size_t index = 0; routes.empty() && index < rails.size(); ++index)
      rails[index].is_own = is_dealt(options, index, rails.size());
    // So that the ranks of a dead rail spread over the others.
    std::ranges::rotate(rails, rails.begin() + options.turn % std::ssize(rails));
    routes.insert(routes.end(), rails.begin(), rails.end());
    routes.insert(routes.end(), aliases.begin(), aliases.end());
  }
  return routes;
}

// Where the rails are not joined, a rank's own ports reach only the same rails. No rank has to relay then:
// any process can drive any NIC of its host, so the peer opens its port on this rank's rail.
std::vector<RoutePlan> ucx_routes(const std::vector<UcxPort>& mine, const std::vector<UcxPort>& theirs) {
  const auto own_of = [](const std::vector<UcxPort>& ports) {
    std::vector<int> own;
    for (int index = 0; index < std::ssize(ports); ++index) {
      if (ports[index].is_own) own.push_back(index);
    }
    return own;
  };
  const std::vector<int> sources = own_of(mine);
  const std::vector<int> targets = own_of(theirs);
  std::vector<RoutePlan> routes;
  const auto add = [&](int local, int remote, bool is_own) {
    const RouteEnds ends{true, local, remote};
    if (remote < std::ssize(theirs) && mine[local].is_rdma == theirs[remote].is_rdma &&
        std::ranges::count(routes, ends, &RoutePlan::ends) == 0)
      routes.push_back({ends, is_own});
  };
  if (sources.empty() || targets.empty()) return routes;
  for (size_t index = 0; index < sources.size(); ++index) {
    const bool has_same_rail = std::ranges::count(targets, sources[index]) != 0;
    add(sources[index], has_same_rail ? sources[index] : targets[index % targets.size()], true);
  }
  for (const int source : sources) add(source, source, false);
  for (int step = 1; step < std::ssize(mine); ++step) {
    const int rail = (sources.front() + step) % static_cast<int>(mine.size());
    add(rail, rail, false);
  }
  return routes;
}

}  // namespace weft::network
