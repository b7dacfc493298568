// All that one of this process's ranks has to do with one rank elsewhere: links, control messages, and how
// that ends. The caller holds the endpoint's lock.
#pragma once

#include <array>
#include <deque>
#include <unordered_map>

#include "transport/network/credit_link.h"

namespace weft::network {

struct LocalRank;

class RemoteRank {
 public:
  RemoteRank(LocalRank& local, Peer& peer, int rank, uint32_t slot);
  RemoteRank(const RemoteRank&) = delete;
  RemoteRank& operator=(const RemoteRank&) = delete;
  // Without a goodbye, the other finds this rank lost.
  ~RemoteRank();

  CreditLink& link(int channel) { return links_[channel]; }
  // Dropped once the rank has ended.
  void send(MessageRef message);
  void send(MessageKind kind, std::string_view payload = {});
  void accept(MessageRef message);

  void note_debt();
  // Sends the credit that it owes. Returns whether nothing of it needs further progress().
  bool settle();
  // Reports a peer that is silent, and gives up one that has been out of reach for too long.
  void tick();

  void say_goodbye();
  bool has_confirmed_goodbye() const;
  void end(NetworkEvent::Kind kind, std::string text);

  NetworkLinks::Reach reach() const;
  // Null once the rank has ended.
  const Peer* peer() const { return peer_; }

 private:
  LocalRank& local_;
  Peer* peer_;
  int rank_;
  uint32_t slot_;
  std::array<CreditLink, NetworkLinks::kChannels> links_;
  std::optional<uint32_t> awaited_;  // the last message that a call of the other's may be waiting for
  std::optional<uint32_t> goodbye_;
  std::string ending_;
  bool is_unsettled_ = false;
  Deadline silence_pause_{Seconds(0)};
};

// A rank's place in its process's endpoint.
struct LocalRank {
  LocalEndpoint& endpoint;
  int rank;
  uint32_t slot;
  Seconds host_timeout;
  bool reports_silence;

  bool is_leaving = false;
  bool has_news = false;  // another rank's progress() may have brought it
  std::deque<NetworkEvent> events;
  std::vector<RemoteRank*> unsettled;
  std::unordered_map<int, RemoteRank> others;
};

}  // namespace weft::network
