#include "transport/network/route_choice.h"

#include <algorithm>
#include <limits>
#include <map>

namespace weft::network {
namespace {

using State = Route::State;

bool has_address(const NetAddress& net_address, const IpAddress& address) {
  return std::ranges::count(net_address.nics, address, &NetAddress::Nic::address) != 0;
}

// Our NIC that leads to `remote`, if any can.
std::optional<int> nic_towards(const NetAddress::Nic& remote, const NetAddress& mine,
                               const NetAddress& theirs) {
  std::optional<IpAddress> source = remote.address;
  if (remote.medium != Medium::rdma && mine.network_stack != theirs.network_stack) {
    // An address that both hosts have, such as a container bridge's, leads each back to itself.
    if (remote.medium == Medium::loopback || has_address(mine, remote.address)) return std::nullopt;
    source = remote.address.source_towards();
    if (!source || has_address(theirs, *source)) return std::nullopt;
  }
  for (int nic = 0; nic < std::ssize(mine.nics); ++nic) {
    if (mine.nics[nic].medium == remote.medium && mine.nics[nic].address == source) return nic;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Route> plausible_routes(const std::vector<Device>& devices, const NetAddress& mine,
                                    const NetAddress& theirs) {
  std::map<std::tuple<Medium, bool, int, bool>, std::vector<Route>> tiers;
  for (int remote_nic = 0; remote_nic < std::ssize(theirs.nics); ++remote_nic) {
    const NetAddress::Nic& remote = theirs.nics[remote_nic];
    const std::optional<int> nic = nic_towards(remote, mine, theirs);
    if (!nic) continue;
    const Device& device = devices[*nic];
    const bool is_routed = !remote.address.in_subnet(device.address, device.mask);
    tiers[{device.medium, !device.preferred, -std::min(device.megabits, remote.megabits), is_routed}]
        .push_back({.nic = *nic, .remote_nic = remote_nic, .medium = device.medium});
  }
  std::vector<Route> routes;
  int tier = 0;
  for (auto& [merit, equals] : tiers) {
    // In an order that both ends see alike, so that ranks with the same turn share one connection.
    std::ranges::sort(equals, {},
                      [&](const Route& route) { return theirs.nics[route.remote_nic].address.bytes; });
    for (Route& route : equals) route.tier = tier;
    routes.insert(routes.end(), equals.begin(), equals.end());
    ++tier;
  }
  return routes;
}

size_t RouteChoice::find_or_add(int nic, int remote_nic, Medium medium) {
  for (size_t index = 0; index < routes_.size(); ++index) {
    if (routes_[index].nic == nic && routes_[index].remote_nic == remote_nic) return index;
  }
  routes_.push_back(
      {.nic = nic, .remote_nic = remote_nic, .medium = medium, .tier = std::numeric_limits<int>::max()});
  return routes_.size() - 1;
}

void RouteChoice::answered(size_t route, Clock::time_point now) {
  if (routes_[route].state == State::failed) return;
  routes_[route].state = State::answered;
  routes_[route].reputation = Reputation::answers;
  if (!first_answer_) first_answer_ = now;
}

bool RouteChoice::all_failed() const {
  return std::ranges::count(routes_, State::failed, &Route::state) == std::ssize(routes_);
}

std::vector<size_t> RouteChoice::best_remaining() const {
  const auto standing = [&](size_t index) {
    return std::pair(routes_[index].reputation == Reputation::silent, routes_[index].tier);
  };
  std::vector<size_t> best;
  for (size_t index = 0; index < routes_.size(); ++index) {
    if (routes_[index].state == State::failed || routes_[index].state == State::overdue) continue;
    if (!best.empty() && standing(index) < standing(best.front())) best.clear();
    if (best.empty() || standing(index) == standing(best.front())) best.push_back(index);
  }
  return best;
}

std::optional<size_t> RouteChoice::advance(Clock::time_point now) {
  for (Route& route : routes_) {
    if (route.state == State::trying && first_answer_ &&
        now - std::max(route.tried, *first_answer_) > patience(route.medium)) {
      route.state = State::overdue;
    }
  }
  const std::vector<size_t> best = best_remaining();
  if (best.empty()) return std::nullopt;
  const size_t pick = best[turn_ % best.size()];
  const auto start = [&](Route& route) {
    if (route.state != State::untried) return;
    route.state = State::trying;
    route.tried = now;
  };

  // Whose turn it is depends on how many of the equals work, so those in doubt are tried too.
  bool is_clear = true;
  for (const size_t index : best) {
    Route& route = routes_[index];
    if (index != pick && route.reputation != Reputation::unknown) continue;
    start(route);
    if (route.state == State::answered) continue;
    is_clear = false;
    if (now - route.tried > patience(route.medium)) std::ranges::for_each(routes_, start);
  }
  return is_clear ? std::optional(pick) : std::nullopt;
}

}  // namespace weft::network
