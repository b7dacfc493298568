// What a process has moved over the network, as it tells its host's agent every second.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "support/codec.h"

namespace weft {

// Between one of its devices and one on another host.
struct NetworkFlow {
  std::string device;
  std::string peer_host;
  std::string peer_device;
  uint64_t sent_bytes = 0;
  uint64_t received_bytes = 0;
  uint64_t retries = 0;
  uint64_t failovers = 0;
  // The two times are those of the sent bytes, or of the received ones where the receiver fetches them.
  bool is_fetched = false;
  double busy_seconds = 0;     // at most this long were bytes on their way
  double backlog_seconds = 0;  // at least this long did they wait for the network alone

  // Of a connection that has run beside this one.
  void add(const NetworkFlow& other) {
    sent_bytes += other.sent_bytes;
    received_bytes += other.received_bytes;
    retries += other.retries;
    failovers += other.failovers;
    busy_seconds += other.busy_seconds;
    backlog_seconds = std::max(backlog_seconds, other.backlog_seconds);
  }

  WEFT_FIELDS(NetworkFlow, device, peer_host, peer_device, sent_bytes, received_bytes, retries, failovers,
              is_fetched, busy_seconds, backlog_seconds)
};

struct NetworkTraffic {
  std::string host;  // as its peers know it
  double seconds = 0;
  std::vector<NetworkFlow> flows;

  WEFT_FIELDS(NetworkTraffic, host, seconds, flows)
};

}  // namespace weft
