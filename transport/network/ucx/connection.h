// The way to one peer. Each side says hello on the routes that it tries and on those that the other has
// tried, and picks for itself the one that it sends on. Messages wait here until it has.
#pragma once

#include "transport/network/route_choice.h"
#include "transport/network/ucx/local_endpoint.h"

namespace weft::network {

class Connection {
 public:
  Connection(LocalEndpoint& local, int peer, NetAddress net_address);

  // Takes the first of `messages`, and fills in the addressing part of its header.
  void send(Messages& messages);
  void hear_hello(int nic, int remote_nic);
  // Goes on choosing a route, and sends what has waited for one.
  void advance();

  bool has_routes() const { return !endpoints_.empty(); }
  bool is_chosen() const { return chosen_.has_value(); }
  bool holds_awaited_messages() const;
  // Why the peer can no longer be reached; empty while it may be.
  std::string failure() const;
  // Not empty if the peer has died, or the network beside the RDMA one has failed: UCX does not say which.
  std::string lifeline_failure() const;
  void forget_lifeline() { lifeline_.reset(); }
  void drop_waiting_messages() { local_.pool.give_all(waiting_); }

 private:
  void greet(size_t route);
  void call_again_if_unreachable(size_t route);
  void send_on(size_t route, Messages& messages);
  void settle_on(size_t route);
  void open_lifeline();
  std::string failure_of(size_t route) const;
  std::string account_of(size_t route) const;

  LocalEndpoint& local_;
  int peer_;
  NetAddress net_address_;
  RouteChoice choice_;
  std::vector<NicWorker::Endpoint*> endpoints_;  // by route; null until it is tried
  std::optional<size_t> chosen_;
  std::optional<size_t> lifeline_;  // an idle TCP route beside an RDMA one
  Messages waiting_;
  Deadline first_contact_{local_.host_timeout};
};

}  // namespace weft::network
