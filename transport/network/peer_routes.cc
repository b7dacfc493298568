#include "transport/network/peer_routes.h"

#include <algorithm>
#include <cmath>

#include "support/random.h"
#include "transport/network/local_endpoint.h"

namespace weft::network {
namespace {

// A rank's own routes get this long before the others are tried too.
constexpr Seconds kHeadStart{0.2};
// A host has answered, but its process has not: it is busy, or that is a stranger.
constexpr Seconds kHeadStartOnceAnswered{2};
// Two ranks that dial each other do so within this time.
constexpr Seconds kCrossingTime{1};

// Long enough for TCP's first repeat of a SYN, and no longer, as its later ones are far apart.
constexpr Seconds kConnectLimit{1.2};
// A route that has worked is dialled afresh sooner than TCP would repeat itself.
constexpr Seconds kReconnectLimit{0.5};
constexpr Seconds kFirstRedial{0.01};
constexpr Seconds kLongestRedial{0.25};
// It may lead nowhere, and something else carries the traffic.
constexpr Seconds kLongestRedialOfAnUnprovedRoute{10};
constexpr Seconds kUcxRedial{1};

constexpr Seconds kDamageMemory{10};
constexpr int kDamagesToShun = 3;
// Each costs a connection, so from then on the attempts are spaced out, as in an outage.
constexpr int kDamagesToRest = 64;

}  // namespace

PeerRoutes::PeerRoutes(LocalEndpoint& local, NetAddress theirs, const LinkKey& key, Hooks hooks)
    : local_(local), theirs_(std::move(theirs)), key_(key), hooks_(std::move(hooks)) {
  // Beside UCX, one socket is enough.
  bool is_enough = false;
  for (RoutePlan plan : socket_routes(local.options, local.address, theirs_)) {
    plan.is_own &= !is_enough;
    is_enough |= plan.is_own && local.ucx != nullptr;
    routes_.emplace_back(plan);
  }
}

Path* PeerRoutes::next_path(bool is_large) {
  if (carriers_.empty()) return nullptr;
  if (!is_large) return carriers_.front();
  if (!std::exchange(has_large_messages_, true)) is_settled_ = false;
  return carriers_[++turn_ % carriers_.size()];
}

// One that only the peer has thought of is a last resort.
size_t PeerRoutes::route_for(RouteEnds ends) {
  const size_t index = std::ranges::find(routes_, ends, &Route::ends) - routes_.begin();
  if (index < routes_.size()) return index;
  const bool carries_data = ends.is_ucx || (local_.address.interfaces.at(ends.local).carries_data &&
                                            theirs_.interfaces.at(ends.remote).carries_data);
  routes_.emplace_back(RoutePlan{ends, false, carries_data});
  return index;
}

Path& PeerRoutes::add(std::unique_ptr<Path> path, size_t route, bool was_dialled) {
  path->owner = &hooks_.owner;
  path->route = route;
  path->was_dialled = was_dialled;
  path->sent_bytes = &local_.counters.sent_by[transport_of(routes_[route].ends)];
  is_settled_ = false;
  return *paths_.emplace_back(std::move(path));
}

// Of two sockets that cross, the one from the lower id stays. It then carries both directions, and TCP's
// acknowledgements ride on the data.
Path* PeerRoutes::adopt(std::unique_ptr<Path> path, const Hello& hello) {
  const size_t route = route_for({false, hello.your_interface, hello.my_interface});
  const auto crosses = [&](const auto& mine) {
    return mine->route == route && mine->was_dialled && mine->age.waited() < kCrossingTime &&
           (mine->state == Path::State::greeting || mine->is_up());
  };
  if (hello.is_first && local_.address.id() < theirs_.id() && std::ranges::any_of(paths_, crosses))
    return nullptr;
  if (is_shunned(routes_[route]) && (!carriers_.empty() || !rest_.expired())) return nullptr;
  return &add(std::move(path), route, false);
}

void PeerRoutes::hear_ports(std::vector<UcxPort> ports) {
  if (their_ports_) return;
  their_ports_ = std::move(ports);
  for (const RoutePlan& plan : ucx_routes(local_.ports, *their_ports_)) {
    if (local_.unjoined_rails.contains(plan.ends)) continue;
    routes_.emplace_back(plan);
  }
}

void PeerRoutes::hear_offer(const UcxOffer& offer, Path& by) {
  if (!their_ports_) return;
  const size_t route = route_for({true, offer.your_port, offer.my_port});
  for (const auto& mine : paths_) {
    // The peer offers only what it lacks, so it has given that one up.
    if (mine->route == route && mine->is_up() && mine->age.waited() > kCrossingTime) mine->close({});
    if (mine->route != route || mine->state != Path::State::greeting || local_.address.id() == theirs_.id())
      continue;
    if (local_.address.id() < theirs_.id()) return;  // the peer will answer the offer that has crossed this
    mine->close({});
  }
  UcxOffer answer{offer.path, offer.your_port, offer.my_port};
  try {
    std::unique_ptr<UcxPath> path = local_.ucx_path(offer.your_port, offer.path, hooks_.owner);
    answer.worker = path->worker_address();
    path->connect(offer.worker);
    add(std::move(path), route, false);
  } catch (const Failure& failure) {
    answer.fault = failure.what();
  }
  by.send(local_.pool.take(MessageKind::answer, encoded(answer)), 0);
}

void PeerRoutes::hear_answer(const UcxOffer& answer) {
  for (const auto& path : paths_) {
    auto* const offered = dynamic_cast<UcxPath*>(path.get());
    if (offered == nullptr || offered->id != answer.path || offered->state != Path::State::greeting) continue;
    answer.fault.empty() ? offered->connect(answer.worker) : offered->close({answer.fault});
  }
}

void PeerRoutes::hear_withdrawal(uint64_t id) {
  for (const auto& path : paths_) {
    auto* const withdrawn = dynamic_cast<UcxPath*>(path.get());
    if (withdrawn == nullptr || withdrawn->id != id) continue;
    withdrawn->close({});
    withdrawn->arrived.clear();
  }
}

void PeerRoutes::review() {
  for (const auto& path : paths_) {
    if (!path->is_ucx && !path->is_up()) path->check();
  }
  count_paths();
  carriers_.clear();
  lifeline_ = nullptr;
  // One that still holds messages is left for the next review, which its arrivals have asked for.
  const auto is_over = [](const auto& path) { return path->is_broken() && path->arrived.empty(); };
  for (auto over = paths_.begin(); (over = std::ranges::find_if(paths_, is_over)) != paths_.end();) {
    const std::unique_ptr<Path> broken = std::move(*over);
    paths_.erase(over);
    hooks_.take_back(*broken);
    note_break(*broken);
  }
  count_paths();
  choose_carriers();
  is_settled_ = true;
  dial_sockets();
  dial_ucx();
  report();
}

void PeerRoutes::count_paths() {
  for (Route& route : routes_) {
    route.up = route.greeting = route.pending = 0;
    route.pending_for = {};
  }
  for (const auto& path : paths_) {
    Route& route = routes_[path->route];
    if (path->is_up()) {
      ++route.up;
      route.failures = 0;
      route.has_worked = path->was_up = true;
      if (route.fault.kind == Path::Fault::Kind::refused) route.fault = {};
    } else if (!path->is_broken()) {
      ++route.pending;
      route.greeting += path->state == Path::State::greeting;
      route.pending_for = std::max(route.pending_for, path->age.waited());
    }
  }
}

void PeerRoutes::note_break(const Path& path) {
  Route& route = routes_[path.route];
  route.flow.add(path.flow);
  route.flow.retries += path.was_up && path.fault.kind == Path::Fault::Kind::damage;
  if (const auto* const ucx = dynamic_cast<const UcxPath*>(&path); ucx != nullptr && path.was_up) {
    for (const auto& socket : paths_) {
      if (!socket->is_ucx && socket->is_up())
        socket->send(local_.pool.take(MessageKind::withdrawal, encoded(ucx->id)), 0);
    }
  }
  if (!path.is_ucx && path.was_up) {
    // An offer or its answer may have gone with it.
    for (const auto& other : paths_) {
      if (other->is_ucx && other->state == Path::State::greeting) other->close({});
    }
  }
  if (path.fault.kind == Path::Fault::Kind::damage) note_damage(route);
  if (path.fault.text.empty()) return;
  if (route.up == 0) {
    route.fault = path.fault;
    route.was_answered = !path.is_ucx && static_cast<const TcpPath&>(path).is_proved();
    if (route.failures++ == 0) route.since_failure = Deadline(kLongestTimeout);
  }
  const bool is_needed = route.has_worked || !has_worked_ || outage_;
  const Seconds longest = is_needed ? kLongestRedial : kLongestRedialOfAnUnprovedRoute;
  const Seconds pause = std::min(kFirstRedial * std::exp2(std::min(route.failures, 16)), longest);
  route.pause = Deadline(path.was_up ? Seconds(0) : path.is_ucx ? std::max(pause, kUcxRedial) : pause);
}

void PeerRoutes::note_damage(Route& route) {
  route.damages = route.damage_memory.expired() ? 1 : route.damages + 1;
  route.damage_memory = Deadline(kDamageMemory);
  ++local_.counters.damaged;
  if (++damages_in_a_row_ == kDamagesToRest) damage_patience_ = Deadline(local_.options.host_timeout);
  if (damages_in_a_row_ >= kDamagesToRest) {
    rest_ = Deadline(kLongestRedial);
    damage_lasts_ = damage_patience_.expired();
  }
  local_.warnings.give(
      "damage " + name_of(route),
      fmt::format("a message arrived damaged on {}, and is sent again. Check those NICs, and "
                  "the cables and switches between them",
                  name_of(route)));
}

bool PeerRoutes::is_shunned(const Route& route) const {
  return route.damages >= kDamagesToShun && !route.damage_memory.expired();
}

void PeerRoutes::choose_carriers() {
  const auto merit = [&](const auto& path) {
    const Route& route = routes_[path->route];
    return std::tuple(path->is_up() && route.carries_data, !is_shunned(route), path->is_ucx, route.is_own,
                      route.is_own ? 0 : -static_cast<int>(path->route));
  };
  const auto best = std::ranges::max_element(paths_, {}, merit);
  for (const auto& path : paths_) {
    if (path->is_up() && !path->is_ucx && lifeline_ == nullptr) lifeline_ = path.get();
    if (merit(path) == merit(*best) && std::get<0>(merit(path))) carriers_.push_back(path.get());
  }
  // The first carries the short messages, and should be the same at both ends.
  const bool is_lower = local_.address.id() < theirs_.id();
  std::ranges::stable_sort(
      carriers_, {}, [&](const Path* path) { return std::pair(path->route, path->was_dialled != is_lower); });

  const bool peer_is_busy = std::ranges::any_of(routes_, [&](const Route& route) {
    return route.greeting > 0 && (route.ends.is_ucx || lifeline_ == nullptr) &&
           route.pending_for > kHeadStartOnceAnswered;
  });
  has_worked_ |= !carriers_.empty();
  if (!carriers_.empty() || peer_is_busy) {
    outage_.reset();
  } else if (!outage_) {
    outage_.emplace(kLongestTimeout);
  }
}

void PeerRoutes::dial_sockets() {
  int own = 0;
  bool is_served = false;
  bool has_hope = false;
  bool has_data_route = false;
  for (const Route& route : routes_) has_data_route |= !route.ends.is_ucx && route.carries_data;
  for (const Route& route : routes_) {
    if (route.ends.is_ucx) continue;
    own += route.is_own;
    is_served |= route.up > 0 && !is_shunned(route) && route.carries_data == has_data_route;
    has_hope |= route.is_own && route.failures == 0 && !is_shunned(route) &&
                route.pending_for < (route.greeting > 0 ? kHeadStartOnceAnswered : kHeadStart);
  }
  // Each thread needs a socket of its own.
  const bool is_striped = has_large_messages_ && !carriers_.empty() && !carriers_.front()->is_ucx;
  const int sockets_each =
      is_striped ? static_cast<int>(divide_up(local_.options.threads, std::max(own, 1))) : 1;
  for (size_t index = 0; index < routes_.size(); ++index) {
    const Route& route = routes_[index];
    if (route.ends.is_ucx) continue;
    const int wanted = route.is_own ? (route.up > 0 ? sockets_each : 1) : !is_served && !has_hope;
    is_settled_ &= route.up >= wanted && route.pending == 0 && !is_shunned(route);
    if (route.up + route.pending < wanted && route.pause.expired() &&
        (!is_shunned(route) || (!is_served && rest_.expired())))
      dial(index);
  }
}

// Each further port costs a worker, so those that stand by are tried one at a time.
void PeerRoutes::dial_ucx() {
  bool is_served = std::ranges::any_of(routes_, [](const Route& route) {
    return route.ends.is_ucx &&
           (route.up > 0 || (route.failures == 0 && (route.is_own || route.pending > 0)));
  });
  for (size_t index = 0; index < routes_.size(); ++index) {
    const Route& route = routes_[index];
    if (!route.ends.is_ucx) continue;
    is_settled_ &= route.pending == 0;
    if (route.up > 0 || (!route.is_own && is_served)) continue;
    is_settled_ = false;
    is_served |= route.failures == 0;
    if (route.pending == 0 && route.pause.expired() && lifeline_ != nullptr) dial(index);
  }
}

void PeerRoutes::dial(size_t route) {
  const RouteEnds ends = routes_[route].ends;
  if (!ends.is_ucx) {
    const bool is_same_stack = local_.address.network_stack == theirs_.network_stack;
    const TcpPath::Target target{
        is_same_stack ? std::nullopt : std::optional(local_.address.interfaces[ends.local].address),
        theirs_.interfaces[ends.remote].address,
        theirs_.port,
        theirs_.id(),
        key_,
        routes_[route].has_worked ? kReconnectLimit : kConnectLimit};
    add(std::make_unique<TcpPath>(local_.sockets, hooks_.owner, target), route, true)
        .send(hooks_.hello(ends, routes_[route].up == 0), 0);
    return;
  }
  try {
    std::unique_ptr<UcxPath> path = local_.ucx_path(ends.local, random_number(), hooks_.owner);
    const UcxOffer offer{path->id, ends.local, ends.remote, path->worker_address()};
    add(std::move(path), route, true);
    lifeline_->send(local_.pool.take(MessageKind::offer, encoded(offer)), 0);
  } catch (const Failure& failure) {
    routes_[route].fault = {failure.what()};
    ++routes_[route].failures;
    routes_[route].pause = Deadline(kLongestRedialOfAnUnprovedRoute);
  }
}

bool PeerRoutes::is_connecting_ucx() const {
  return !is_settled_ && std::ranges::any_of(paths_, [](const auto& path) {
    return path->is_ucx && path->state == Path::State::connecting;
  });
}

bool PeerRoutes::is_refused() const {
  return !is_settled_ && std::ranges::any_of(routes_, [&](const Route& route) {
    return route.fault.kind == Path::Fault::Kind::refused &&
           (route.has_worked || (route.is_own && !has_worked_));
  });
}

// A refusal on one route may be a firewall's, so the others get a moment to answer.
std::string PeerRoutes::failure() const {
  for (const Route& route : routes_) {
    if (route.ends.is_ucx) continue;
    // A living peer closes sockets too, such as one that has crossed its own.
    const bool is_untried = (route.failures == 0 || route.was_answered) &&
                            route.pending_for < (has_worked_ ? kHeadStart : kConnectLimit);
    if (route.up > 0 || route.greeting > 0 || is_untried) return {};
  }
  return is_refused() || routes_.empty() ? account() : "";
}

}  // namespace weft::network
