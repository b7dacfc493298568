// One rank's links to all the others: through shared memory on its host, and over the network beyond. One
// thread at a time may use it.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "collectives/schedule/schedule.h"
#include "runtime/call/channel.h"
#include "runtime/monitor/control_message.h"
#include "transport/network/network_links.h"
#include "transport/shm/shared_links.h"

namespace weft {

inline constexpr size_t kInPlaceBytes = NetworkLink::kLargeBytes;

class PeerLinks final : public ControlChannel {
 public:
  // Collective on each host. `network` is null in a job on one host, and is left to the caller if this
  // throws.
  PeerLinks(const Health& health, std::unique_ptr<NetworkLinks>&& network);

  Link& link(int peer, Channel channel);
  // To a rank on another host.
  NetworkLink& network_link(int peer, Channel channel);
  // Whether a body of that size is worth sending from, or receiving in, the caller's memory.
  bool is_large_and_remote(int peer, size_t bytes) const {
    return bytes >= kInPlaceBytes && !roster_.is_local(peer);
  }
  // What a message can hold behind its CallId.
  size_t payload_bytes(int peer) const;
  // Alike on all ranks, before their first transfer.
  void set_remote_payload_bytes(size_t bytes) { remote_payload_bytes_ = bytes; }

  NetworkLinks* network() const { return network_.get(); }
  // True if anything moved.
  bool progress() { return network_ && progress_network(); }
  bool drained() const { return !network_ || network_->drained(); }

  void send(int peer, const ControlMessage& message) override;
  std::optional<std::pair<int, ControlMessage>> receive() override;
  std::optional<Departure> departure(int peer) const override;
  const std::set<int>& contacts() const override { return contacts_; }

 private:
  struct Queued {
    int peer;
    std::string bytes;
  };

  bool progress_network();
  void report_silence(int peer, const std::optional<std::string>& breakage) const;
  Link& local_link(int peer, int channel) const {
    return local_.link(roster_.hosts.local_rank_of(peer), channel);
  }
  void exchange_local_control();

  const Health& health_;
  const Roster& roster_;
  size_t local_payload_bytes_;
  size_t remote_payload_bytes_ = ScheduleLimits{}.remote_message_bytes;
  SharedLinks local_;
  std::unique_ptr<NetworkLinks> network_;
  std::set<int> contacts_;
  std::map<int, Departure> departures_;
  std::deque<Queued> received_;
  std::deque<Queued> unsent_;  // to local peers whose links were full
};

}  // namespace weft
