#include "transport/network/local_endpoint.h"

#include <algorithm>

#include "support/text.h"
#include "transport/network/remote_rank.h"

namespace weft::network {
namespace {

// Beside UCX the sockets mostly carry nothing, and a look at them is a system call.
constexpr std::chrono::milliseconds kIdleSocketsPeriod{1};
constexpr std::chrono::seconds kTrimPeriod{1};
constexpr std::chrono::seconds kTrafficPeriod{1};

bool carries_data(const NetAddress& address) {
  return std::ranges::any_of(address.interfaces,
                             [](const Interface& one) { return one.carries_data && one.has_carrier; });
}

std::unique_ptr<UcxNics> open_ucx(const NetworkOptions& options, const NetAddress& address,
                                  std::vector<UcxPort>& ports, MessagePool& pool) {
  std::unique_ptr<UcxNics> ucx = ports.empty() ? nullptr : UcxNics::open(options, ports, pool);
  std::vector<std::string> faults;
  std::vector<std::string> own;
  for (const UcxPort& port : ports) {
    if (port.is_own) own.push_back(port.name);
    // Unused ports that are down are common, and no news.
    if (!port.fault.empty() && (!ucx || port.is_near)) faults.push_back(port.name + ": " + port.fault);
  }
  if (address.interfaces.empty()) {
    fail(ErrorCode::unsupported,
         "this job spans hosts, but no network interface is up and has an address. Ranks meet over IP, also "
         "where RDMA carries their data");
  }
  if (!ucx && !carries_data(address)) {
    fail(ErrorCode::unsupported, "this job spans hosts, but no network device can be used{}{}", user_limits(),
         faults.empty() ? "" : ": " + join(faults, "; "));
  }
  if (faults.empty()) return ucx;
  warn_once(ucx ? fmt::format("{} uses {}, because a nearer device cannot be used. {}", options.host,
                              join(own, ", "), join(faults, "; "))
                : fmt::format("using TCP, which is slower, because no RDMA device on {} can be used. {}. "
                              "UCX_TLS=tcp silences this",
                              options.host, join(faults, "; ")));
  return ucx;
}

}  // namespace

std::shared_ptr<LocalEndpoint> LocalEndpoint::open(const NetworkOptions& options) {
  // A child that destroyed it would take its parent's sockets out of the set that they share.
  const auto make = [&] {
    return std::shared_ptr<LocalEndpoint>(new LocalEndpoint(options), [](const LocalEndpoint* endpoint) {
      if (!endpoint->is_inherited()) delete endpoint;
    });
  };
  if (!options.shares_endpoint) return make();
  static std::mutex opening;
  static auto* const shared = new std::weak_ptr<LocalEndpoint>;
  const std::scoped_lock lock(opening);
  std::shared_ptr<LocalEndpoint> endpoint = shared->lock();
  if (!endpoint || endpoint->is_inherited()) *shared = endpoint = make();
  return endpoint;
}

LocalEndpoint::LocalEndpoint(NetworkOptions given)
    : options(std::move(given)),
      address(NetAddress::of_this_host(options)),
      ports(ucx_ports(options)),
      ucx(open_ucx(options, address, ports, pool)),
      sockets(options, address, pool),
      // The owner of links on one device is testing it, and says itself what it finds.
      warnings(options.only_device.empty()) {}

bool LocalEndpoint::progress() {
  bool moved = ucx && ucx->progress();
  // After UCX, so that the sockets are read before a late fetch is believed.
  const Clock::time_point now = Clock::now();
  if (!ucx || now < sockets_are_busy_until_ || now >= next_look_at_sockets_ || sockets.has_waiting_writes()) {
    next_look_at_sockets_ = now + kIdleSocketsPeriod;
    if (sockets.progress()) {
      moved = true;
      sockets_are_busy_until_ = now + kIdleSocketsPeriod;
    }
    admit_callers();
  }
  const auto attend = [&] {
    while (!unsettled.empty()) {
      Peer* const peer = unsettled.back();
      unsettled.pop_back();
      peer->attend();
    }
  };
  attend();
  if (now >= next_tick_) {
    const Seconds since_last = now - std::exchange(next_tick_, now + kTick) + kTick;
    sockets.tick();
    for (auto& [id, peer] : peers_) {
      if (!peer.has_ended()) peer.tick(since_last);
    }
    attend();
  }
  if (std::exchange(has_ended_peers, false))
    std::erase_if(peers_, [](const auto& entry) { return entry.second.has_ended(); });
  if (now >= next_trim_) {
    next_trim_ = now + kTrimPeriod;
    pool.trim();
  }
  return moved;
}

NetworkTraffic LocalEndpoint::take_traffic() {
  const Clock::time_point now = Clock::now();
  if (now - traffic_taken_ < kTrafficPeriod) return {};
  NetworkTraffic traffic{address.host, Seconds(now - std::exchange(traffic_taken_, now)).count()};
  for (auto& [id, peer] : peers_) peer.report_flows(traffic.flows);
  return traffic;
}

bool LocalEndpoint::arm(std::vector<pollfd>& watched) {
  next_look_at_sockets_ = {};
  watched.assign({{.fd = sockets.fd(), .events = POLLIN}});
  return unsettled.empty() && !sockets.has_waiting_writes() && (!ucx || ucx->arm(watched));
}

void LocalEndpoint::admit_callers() {
  while (std::unique_ptr<TcpPath> caller = sockets.take_caller()) {
    const MessageRef first = std::exchange(caller->arrived, {}).front();
    if (first->header.kind != MessageKind::hello || caller->is_broken()) continue;
    const auto hello = decoded<Hello>(first->text());
    Peer& peer = peer_at(hello.address, caller->key());
    peer.admit(std::move(caller), hello);
  }
}

Peer& LocalEndpoint::peer_at(const NetAddress& theirs, const LinkKey& key) {
  const auto known = peers_.find(theirs.id());
  if (known != peers_.end() && known->second.has_ended()) peers_.erase(known);
  return peers_.try_emplace(theirs.id(), *this, theirs, key).first->second;
}

RemoteRank* LocalEndpoint::known_sender(const Header& header) const {
  const auto local = ranks.find(header.to_slot);
  if (local == ranks.end()) return nullptr;
  const auto sender = local->second->others.find(header.source);
  return sender == local->second->others.end() ? nullptr : &sender->second;
}

void LocalEndpoint::deliver(Peer& from, MessageRef message) {
  const Header& header = message->header;
  if (RemoteRank* const sender = known_sender(header)) return sender->accept(std::move(message));
  if (header.kind != MessageKind::open) return;
  if (const auto local = ranks.find(header.to_slot); local != ranks.end()) {
    LocalRank& rank = *local->second;
    RemoteRank& sender =
        rank.others.try_emplace(header.source, rank, from, header.source, header.from_slot).first->second;
    if (rank.is_leaving) sender.say_goodbye();
    return;
  }
  MessageRef refusal = pool.take(MessageKind::abort, "it has ended its part in this communicator");
  refusal->header.to_slot = header.from_slot;
  refusal->header.source = static_cast<int32_t>(header.number);
  from.send(std::move(refusal));
}

std::unique_ptr<UcxPath> LocalEndpoint::ucx_path(int port, uint64_t id, PathOwner& owner) const {
  if (!ucx) fail(ErrorCode::unsupported, "no RDMA device can be used");
  return ucx->make_path(port, id, owner);
}

}  // namespace weft::network
