// Keeps paths open to one peer, and says which of them carry its messages. Traffic is striped over the rank's
// own routes. While none of those works it takes the best of the others, and it returns when they do.
#pragma once

#include <functional>

#include "transport/network/messages/path.h"
#include "transport/network/routes/routes.h"
#include "transport/network/tcp/handshake.h"

namespace weft::network {

struct LocalEndpoint;

class PeerRoutes {
 public:
  struct Hooks {
    PathOwner& owner;
    std::function<MessageRef(RouteEnds ends, bool is_first)> hello;
    std::function<void(const Path& broken)> take_back;
  };

  PeerRoutes(LocalEndpoint& local, NetAddress theirs, const LinkKey& key, Hooks hooks);

  // Only review() removes any.
  const std::vector<std::unique_ptr<Path>>& paths() const { return paths_; }
  // For a numbered message. Null while nothing may carry one.
  Path* next_path(bool is_large);
  // A socket that is up, whether or not it may carry data.
  Path* lifeline() const { return lifeline_; }

  // Takes a socket that the peer has dialled, unless it is not wanted.
  Path* adopt(std::unique_ptr<Path> path, const Hello& hello);
  void hear_ports(std::vector<UcxPort> ports);
  void hear_offer(const UcxOffer& offer, Path& by);
  void hear_answer(const UcxOffer& answer);
  void hear_withdrawal(uint64_t id);

  // After a path has changed its state, and on each tick while !is_settled().
  void review();
  bool is_settled() const { return is_settled_; }

  // Why the peer can never be reached again; empty while it may be.
  std::string failure() const;
  // For how long nothing could carry messages, though the peer was not merely busy.
  Seconds outage() const { return outage_ ? outage_->waited() : Seconds(0); }
  bool has_alternatives() const { return routes_.size() > 1; }
  bool has_worked() const { return has_worked_; }
  // What became of each route that was tried.
  std::string account() const;
  std::string describe() const;
  std::string damaged_link() const;

  // A message has got through, in either direction.
  void note_progress() { damages_in_a_row_ = 0; }
  // Nothing has got through undamaged for as long as an outage may last.
  bool damage_lasts() const { return damage_lasts_; }

  // On each tick.
  void gauge(Seconds since_last);
  // Adds one for each route on which anything has happened since the last time.
  void report_flows(std::vector<NetworkFlow>& flows);
  // On some route, as after the peer's death.
  bool is_refused() const;
  bool is_connecting_ucx() const;

 private:
  struct Route : RoutePlan {
    explicit Route(const RoutePlan& plan) : RoutePlan(plan) {}

    Path::Fault fault;  // the last
    int failures = 0;   // since it last worked
    bool has_worked = false;
    bool was_answered = false;  // the peer itself was at the other end of the socket that failed last
    bool is_reported = false;
    NetworkFlow flow;            // of the paths that have ended, until it is reported
    Deadline pause{Seconds(0)};  // before it is dialled again
    Deadline since_failure{kLongestTimeout};
    int damages = 0;  // each soon after the last
    Deadline damage_memory{Seconds(0)};

    // Counted by review().
    int up = 0;
    int greeting = 0;
    int pending = 0;
    Seconds pending_for{};
  };

  size_t route_for(RouteEnds ends);
  Path& add(std::unique_ptr<Path> path, size_t route, bool was_dialled);
  void note_break(const Path& path);
  void note_damage(Route& route);
  bool is_shunned(const Route& route) const;
  void count_paths();
  void dial_sockets();
  void dial_ucx();
  void dial(size_t route);
  void choose_carriers();
  void report();
  void report(Route& route);
  std::string local_device(RouteEnds ends) const;
  std::string remote_device(RouteEnds ends) const;
  std::string transport_of(RouteEnds ends) const;
  std::string name_of(const Route& route) const;

  LocalEndpoint& local_;
  NetAddress theirs_;
  std::optional<std::vector<UcxPort>> their_ports_;
  LinkKey key_;
  Hooks hooks_;
  std::vector<Route> routes_;
  std::vector<std::unique_ptr<Path>> paths_;
  std::vector<Path*> carriers_;
  size_t turn_ = 0;
  Path* lifeline_ = nullptr;
  bool has_large_messages_ = false;
  bool has_worked_ = false;
  bool is_settled_ = false;
  bool is_outage_reported_ = false;
  std::optional<Deadline> outage_;
  int damages_in_a_row_ = 0;
  Deadline damage_patience_{Seconds(0)};
  Deadline rest_{Seconds(0)};  // before a shunned route is tried again for want of another
  bool damage_lasts_ = false;
};

}  // namespace weft::network
