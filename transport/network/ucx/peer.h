// All that this rank has to do with one other: links, control messages, and how it ends.
#pragma once

#include <array>

#include "transport/network/credit_link.h"
#include "transport/network/ucx/connection.h"

namespace weft::network {

class Peer {
 public:
  Peer(LocalEndpoint& local, int rank, NetAddress net_address);

  Link& link(int channel) { return links_[channel]; }
  void notify(std::string_view text);
  void say_goodbye();

  // Takes the first of `messages`, which is for this peer or, with the NIC that it came by, from it.
  void send(Messages& messages);
  void accept(Messages& messages, int nic);

  // Asks for attend() in the next progress().
  void unsettle();
  // Returns whether it needs to be called again. `all_read` says that the NICs hold no more of its messages.
  bool attend(bool all_read);

  // Once each check_period(): pings a peer that has been quiet, and reports one that does not answer.
  void check_silence();
  static Seconds check_period(const LocalEndpoint& local) { return local.host_timeout / 32; }

  // Whether it waits for an answer that may never come.
  bool is_connecting() const { return !ended_ && (!connection_.is_chosen() || probe_); }
  bool is_drained() const { return ended_ || (!owes_credit() && !connection_.holds_awaited_messages()); }
  bool has_confirmed_goodbye() const { return ended_ || heard_farewell_; }

 private:
  bool owes_credit() const;
  void send_empty(MessageKind kind, uint32_t number = 0);
  void end(NetworkEvent::Kind kind, std::string text);

  LocalEndpoint& local_;
  int rank_;
  Connection connection_;
  std::array<CreditLink, NetworkLinks::kChannels> links_;
  // Of data and control messages.
  uint32_t sent_count_ = 0;
  uint32_t arrived_count_ = 0;
  std::optional<uint32_t> final_count_;  // from its goodbye
  std::optional<Deadline> probe_;
  std::optional<Deadline> ping_;  // while it has no answer
  bool was_heard_ = false;        // since the last check
  bool said_goodbye_ = false;
  bool heard_farewell_ = false;
  bool ended_ = false;
  bool unsettled_ = false;
};

}  // namespace weft::network
