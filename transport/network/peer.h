// Another process's endpoint. Its numbered messages arrive once and in order, whichever paths they take and
// whatever becomes of those: each is kept until it is confirmed, and the receiver drops repeats.
#pragma once

#include "transport/network/peer_routes.h"

namespace weft::network {

class RemoteRank;

inline constexpr const char* kGivenUp = "it could not reach this host for too long, and has given it up";

class Peer final : PathOwner {
 public:
  Peer(LocalEndpoint& local, const NetAddress& address, const LinkKey& key);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  // Returns the message's sequence number.
  uint32_t send(MessageRef message);
  // Whether the messages up to that one need no more progress() in order to leave.
  bool has_sent(uint32_t sequence) const;
  bool has_confirmed(uint32_t sequence) const { return !is_after(sequence, confirmed_); }

  // A socket that it has dialled.
  void admit(std::unique_ptr<Path> path, const Hello& hello);
  // In the progress() after unsettle().
  void attend();
  void tick(Seconds since_last);
  void report_flows(std::vector<NetworkFlow>& flows) { routes_.report_flows(flows); }

  bool has_ended() const { return has_ended_; }
  const PeerRoutes& routes() const { return routes_; }
  // For how long it has left a ping unanswered.
  Seconds silence() const { return unanswered_ ? unanswered_->waited() : Seconds(0); }

  std::vector<RemoteRank*> ranks;  // that have not ended

 private:
  MessageRef room_for(const Header& header) override;
  void unsettle() override;

  MessageRef hello(RouteEnds ends, bool is_first);
  bool hear_hello(const Hello& hello, Path& by);
  void take_arrivals(bool by_ucx);
  void accept(MessageRef message, Path& by);
  void put_in_order(MessageRef message);
  void hear_confirmed(uint32_t sequence);
  bool has_arrived(uint32_t sequence) const;

  void transmit(Message& message);
  void send_on(Path* path, MessageKind kind);
  void take_back(const Path& broken);
  void review();
  void watch_unconfirmed();
  void watch_ucx();
  void watch_silence();
  void end(const std::string& reason);

  LocalEndpoint& local_;
  uint64_t their_id_;
  uint64_t session_;
  uint64_t their_session_ = 0;

  uint32_t sent_ = 0;
  uint32_t confirmed_ = 0;
  std::vector<MessageRef> unconfirmed_;
  bool has_waiting_ = false;  // some of those have no path

  uint32_t arrived_ = 0;  // with all before it
  uint32_t told_arrived_ = 0;
  bool owes_ack_now_ = false;
  std::vector<MessageRef> early_;  // by sequence
  std::vector<MessageRef> batch_;

  // While nothing more is confirmed.
  struct Stall {
    uint32_t confirmed;
    Deadline next_ping;
    Deadline age{kLongestTimeout};
  };
  std::optional<Stall> stall_;
  uint32_t activity_ = 0;
  Deadline recently_active_{Seconds(0)};
  bool was_heard_ = false;  // since the last tick
  Deadline last_heard_{kLongestTimeout};
  Deadline responsive_{kLongestTimeout};  // since it last fell quiet
  Deadline quiet_;
  std::optional<Deadline> unanswered_;

  bool is_unsettled_ = false;
  bool has_ended_ = false;
  PeerRoutes routes_;
};

}  // namespace weft::network
