// This process's end of the network: the listener, the devices, the buffers and the peers that its ranks
// share. Everything here is guarded by `mutex`.
#pragma once

#include <poll.h>

#include <set>
#include <unordered_map>

#include "support/log.h"
#include "support/polite_mutex.h"
#include "transport/network/peer.h"
#include "transport/network/tcp/sockets.h"
#include "transport/network/ucx/ucx_nics.h"

namespace weft::network {

struct LocalRank;

struct LocalEndpoint {
  // How often progress() looks after the peers' deadlines.
  static constexpr std::chrono::milliseconds kTick{20};

  // The process's own if the options ask to share it, for as long as anybody does.
  static std::shared_ptr<LocalEndpoint> open(const NetworkOptions& options);
  explicit LocalEndpoint(NetworkOptions given);

  // By a forked child, which must neither use nor destroy it.
  bool is_inherited() const { return forks_ != fork_count(); }

  // True if anything moved.
  bool progress();
  // False if there is work already. Otherwise one of `watched` becomes readable when there is.
  bool arm(std::vector<pollfd>& watched);

  // Without flows, unless a second has passed since it last had any.
  NetworkTraffic take_traffic();

  Peer& peer_at(const NetAddress& theirs, const LinkKey& key);
  // Null unless the two ranks have had contact.
  RemoteRank* known_sender(const Header& header) const;
  void deliver(Peer& from, MessageRef message);
  // Throws if the port cannot be used.
  std::unique_ptr<UcxPath> ucx_path(int port, uint64_t id, PathOwner& owner) const;

  PoliteMutex mutex;
  const NetworkOptions options;
  MessagePool pool;
  NetAddress address;
  std::vector<UcxPort> ports;
  std::unique_ptr<UcxNics> ucx;  // null without a port that works
  Sockets sockets;

  NetworkCounters counters;
  WarningLimiter warnings;
  std::map<std::string, std::string> logged_routes;  // by host
  std::set<RouteEnds> unjoined_rails;
  std::unordered_map<uint32_t, LocalRank*> ranks;  // by slot
  uint32_t last_slot = 0;
  std::vector<Peer*> unsettled;                          // those that need attend()
  std::unordered_map<uint64_t, std::string> grievances;  // by endpoint, for the hello of its next Peer
  bool has_ended_peers = false;

 private:
  void admit_callers();

  int forks_ = fork_count();
  Clock::time_point next_tick_;
  Clock::time_point next_trim_;
  Clock::time_point traffic_taken_ = Clock::now();
  Clock::time_point next_look_at_sockets_;
  Clock::time_point sockets_are_busy_until_;
  std::unordered_map<uint64_t, Peer> peers_;
};

}  // namespace weft::network
