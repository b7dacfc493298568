// Finds the route on which to send to one peer: the best that answers, and among equals the one whose turn it
// is. Silence alone proves nothing, since the peer may be busy; a route is given up only when another has
// answered well before it.
#pragma once

#include <optional>
#include <vector>

#include "support/deadline.h"
#include "transport/network/net_address.h"

namespace weft::network {

// What this process has seen of a device, which spares later connections the wait for one that leads nowhere.
enum class Reputation { unknown, answers, silent };

// A pair of NICs, ours and a peer's, that may be connected.
struct Route {
  enum class State { untried, trying, answered, overdue, failed };

  int nic = 0;
  int remote_nic = 0;
  Medium medium = Medium::tcp;
  int tier = 0;  // lower is better, and routes of one tier are equally good
  Reputation reputation = Reputation::unknown;
  State state = State::untried;
  Clock::time_point tried;
};

// By what the addresses and the routing table say, the best first. `devices` are those of `mine`.
std::vector<Route> plausible_routes(const std::vector<Device>& devices, const NetAddress& mine,
                                    const NetAddress& theirs);

class RouteChoice {
 public:
  RouteChoice(std::vector<Route> routes, int turn) : routes_(std::move(routes)), turn_(turn) {}

  const std::vector<Route>& routes() const { return routes_; }
  // The route's index. One that only the peer has thought of is added, as a last resort.
  size_t find_or_add(int nic, int remote_nic, Medium medium);
  void answered(size_t route, Clock::time_point now);
  void failed(size_t route) { routes_[route].state = Route::State::failed; }

  // Moves to `trying` the routes that are due a hello, and returns the choice once it is clear.
  std::optional<size_t> advance(Clock::time_point now);
  bool all_failed() const;

  static Seconds patience(Medium medium) { return Seconds(medium == Medium::rdma ? 5 : 0.2); }

 private:
  std::vector<size_t> best_remaining() const;

  std::vector<Route> routes_;
  int turn_;
  std::optional<Clock::time_point> first_answer_;
};

}  // namespace weft::network
