#include "transport/network/ucx/connection.h"

#include <algorithm>

#include "support/log.h"
#include "support/text.h"

namespace weft::network {
namespace {

constexpr Seconds kQuickFailure{0.5};

std::vector<Route> routes_to(const NetAddress& net_address, const LocalEndpoint& local) {
  std::vector<Route> routes = plausible_routes(local.devices, local.net_address, net_address);
  for (Route& route : routes) route.reputation = local.nics[route.nic]->reputation();
  return routes;
}

}  // namespace

Connection::Connection(LocalEndpoint& local, int peer, NetAddress net_address)
    : local_(local),
      peer_(peer),
      net_address_(std::move(net_address)),
      choice_(routes_to(net_address_, local), local.local_rank),
      endpoints_(choice_.routes().size()) {}

void Connection::send(Messages& messages) {
  if (chosen_) return send_on(*chosen_, messages);
  waiting_.splice(waiting_.end(), messages, messages.begin());
}

void Connection::send_on(size_t route, Messages& messages) {
  Header& header = messages.front().header;
  header.token = net_address_.token;
  header.source = local_.rank;
  header.nic = static_cast<uint16_t>(choice_.routes()[route].nic);
  endpoints_[route]->nic.send(*endpoints_[route], messages);
}

void Connection::greet(size_t route) {
  if (endpoints_[route] != nullptr) return;
  const Route& ends = choice_.routes()[route];
  endpoints_[route] = &local_.nics[ends.nic]->connect(peer_, net_address_.nics[ends.remote_nic].worker);
  Messages hello;
  local_.pool.take(0, hello).header = {.kind = MessageKind::hello};
  send_on(route, hello);
}

// UCX does not tell a peer that refuses from a link that is down for a moment. But a refusal comes at once,
// each time, whereas the kernel takes seconds to give up looking for a host.
void Connection::call_again_if_unreachable(size_t route) {
  const NicWorker::Endpoint* const last = endpoints_[route];
  if (last == nullptr || last->failure.empty() || last->has_answered || first_contact_.expired()) return;
  const Route& ends = choice_.routes()[route];
  const bool was_quick = last->age.waited() < kQuickFailure;
  if (ends.medium != Medium::tcp || ends.state != Route::State::trying) return;
  if (was_quick && last->follows_a_quick_failure) return;
  endpoints_[route] = nullptr;
  greet(route);
  endpoints_[route]->follows_a_quick_failure = was_quick;
}

void Connection::hear_hello(int nic, int remote_nic) {
  if (remote_nic >= std::ssize(net_address_.nics)) return;
  const size_t route = choice_.find_or_add(nic, remote_nic, local_.devices[nic].medium);
  endpoints_.resize(choice_.routes().size());
  call_again_if_unreachable(route);
  greet(route);
  endpoints_[route]->has_answered = true;
  choice_.answered(route, Clock::time_point(running_time()));
  local_.nics[nic]->reputation() = Reputation::answers;
}

void Connection::advance() {
  if (chosen_) return;
  for (size_t route = 0; route < endpoints_.size(); ++route) {
    call_again_if_unreachable(route);
    if (endpoints_[route] != nullptr && !endpoints_[route]->failure.empty()) choice_.failed(route);
  }
  if (const std::optional<size_t> route = choice_.advance(Clock::time_point(running_time())))
    return settle_on(*route);
  for (size_t route = 0; route < endpoints_.size(); ++route) {
    if (choice_.routes()[route].state == Route::State::trying) greet(route);
  }
}

void Connection::settle_on(size_t route) {
  chosen_ = route;
  const Route& chosen = choice_.routes()[route];
  local_.nic_in_use[chosen.nic] = true;

  std::string rdma_account = "that rank has no usable RDMA device";
  for (size_t other = 0; other < endpoints_.size(); ++other) {
    const Route& passed = choice_.routes()[other];
    if (passed.state != Route::State::overdue && passed.state != Route::State::failed) continue;
    if (passed.medium == Medium::rdma) {
      rdma_account = account_of(other);  // and it is tried again for each peer: the fault may be this one's
    } else {
      Reputation unknown = Reputation::unknown;
      local_.nics[passed.nic]->reputation().compare_exchange_strong(unknown, Reputation::silent);
    }
  }
  if (chosen.medium != Medium::rdma && local_.devices.back().medium == Medium::rdma) {
    static std::atomic_flag warned;
    if (!warned.test_and_set())
      warn("using TCP, which is slower, from rank {} to rank {}: {}", local_.rank, peer_, rdma_account);
  }
  if (chosen.medium == Medium::rdma) open_lifeline();
  while (!waiting_.empty()) send_on(route, waiting_);
}

// RDMA shows a dead process only by timeouts of many seconds, whereas its kernel closes a socket at once.
void Connection::open_lifeline() {
  for (size_t route = 0; route < endpoints_.size() && !lifeline_; ++route) {
    const Route& other = choice_.routes()[route];
    if (other.medium != Medium::rdma && other.reputation != Reputation::silent) lifeline_ = route;
  }
  if (lifeline_) greet(*lifeline_);
}

std::string Connection::lifeline_failure() const {
  const bool worked = lifeline_ && choice_.routes()[*lifeline_].state == Route::State::answered;
  return worked ? failure_of(*lifeline_) : "";
}

bool Connection::holds_awaited_messages() const {
  return std::ranges::any_of(waiting_, &Message::is_awaited);
}

std::string Connection::account_of(size_t route) const {
  const NicWorker::Endpoint& endpoint = *endpoints_[route];
  return fmt::format("{}: {}", endpoint.nic.device().name,
                     endpoint.failure.empty() ? "no answer" : endpoint.failure);
}

std::string Connection::failure_of(size_t route) const {
  return endpoints_[route]->failure.empty() ? ""
                                            : fmt::format("the connection broke ({})", account_of(route));
}

std::string Connection::failure() const {
  if (chosen_) return failure_of(*chosen_);
  if (!choice_.all_failed()) return {};
  std::vector<std::string> accounts;
  if (!has_routes()) {
    for (const Device& device : local_.devices) accounts.push_back(device.name);
    return fmt::format("none of its addresses can be reached from {}", join(accounts, ", "));
  }
  for (size_t route = 0; route < endpoints_.size(); ++route) accounts.push_back(account_of(route));
  return fmt::format("it has ended or cannot be reached ({})", join(accounts, "; "));
}

}  // namespace weft::network
