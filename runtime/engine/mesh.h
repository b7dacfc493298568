#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "runtime/engine/channel.h"
#include "runtime/health.h"
#include "transport/network_links.h"
#include "transport/shared_links.h"

namespace weft {

// One rank's links to all the others: through shared memory on its host, and over the network beyond. One
// thread at a time may use it.
class Mesh {
 public:
  // Words that pass the links' queues.
  struct Letter {
    int peer;
    std::string bytes;
  };
  struct Departure {
    Presence how;
    std::string evidence;  // of a remote peer's loss
  };

  static constexpr size_t kMaxLetterBytes = NetworkLinks::kMaxNoticeBytes;

  // Collective on each host. `network` is null in a job on one host, and is left to the caller if this
  // throws.
  Mesh(const Health& health, std::unique_ptr<NetworkLinks>&& network);

  Link& link(int peer, Channel channel);
  // What a message can hold behind its CallId.
  size_t payload_bytes(int peer) const;

  NetworkLinks* network() const { return network_.get(); }
  // True if anything moved.
  bool progress() { return network_ && progress_network(); }
  bool drained() const { return !network_ || network_->drained(); }

  void send_letter(int peer, std::string bytes);
  std::optional<Letter> next_letter();

  // All that the peer sent can be read by the time this is known.
  std::optional<Departure> departure(int peer) const;
  // The remote peers that will notice this rank's end.
  const std::set<int>& contacts() const { return contacts_; }

 private:
  bool progress_network();
  void report_silence(int peer, bool is_broken) const;
  Link& local_link(int peer, int channel) const { return local_.link(roster_.hosts.place_of(peer), channel); }
  void exchange_local_letters();

  const Health& health_;
  const Roster& roster_;
  size_t local_payload_bytes_;
  SharedLinks local_;
  std::unique_ptr<NetworkLinks> network_;
  std::set<int> contacts_;
  std::map<int, Departure> departures_;
  std::deque<Letter> received_;
  std::deque<Letter> unsent_;  // to local peers whose links were full
};

}  // namespace weft
