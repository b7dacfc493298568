#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "transport/network/network_links.h"

namespace weft::testing {

// A folder in which the ranks of one test, threads or processes, leave words for each other.
class Board {
 public:
  // Makes a folder, and removes it at the end.
  Board();
  explicit Board(std::filesystem::path folder) : folder_(std::move(folder)) {}
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  const std::filesystem::path& folder() const { return folder_; }
  void post(const std::string& name, const std::string& text = {}) const;
  bool has(const std::string& name) const { return exists(folder_ / name); }
  // Waits for it.
  std::string read(const std::string& name) const;

 private:
  std::filesystem::path folder_;
  bool owned_ = false;
};

// One rank's links, of either kind. Its waits throw when they have lasted too long to be anything but a hang.
class Rank {
 public:
  // The largest message on all but the fastest networks.
  static constexpr size_t kMaxBytes = 128 * kKiB + 32;

  // `kind` is "shared", or one for options_for(). Collective.
  static std::unique_ptr<Rank> join(const std::string& kind, int rank, int size, const Board& board);

  explicit Rank(int rank) : rank_(rank) {}
  virtual ~Rank() = default;

  virtual Link& link(int peer, int channel = 0) = 0;
  virtual bool has_ended(int peer) = 0;
  // What a rank does before it turns to other work, and before it exits.
  virtual void drain() {}
  virtual void leave() {}

  int rank() const { return rank_; }
  void await(const std::function<bool()>& condition);

  // The contents of a message follow from its sender, its size and `tag`.
  bool try_send(int peer, size_t bytes, int tag, int channel = 0);
  void send(int peer, size_t bytes, int tag, int channel = 0);
  // Throws unless the next message is that one.
  void receive(int peer, size_t bytes, int tag, int channel = 0);

 private:
  virtual void pause() = 0;
  // What may explain a hang.
  virtual std::string unread_news() { return {}; }

  int rank_;
};

class NetworkRank final : public Rank {
 public:
  NetworkRank(const NetworkOptions& options, const Board& board);

  Link& link(int peer, int channel = 0) override { return network->link(peer, channel); }
  bool has_ended(int peer) override;
  void drain() override;
  void leave() override;
  NetworkEvent await_event();
  // Sockets carry the first messages, while UCX connects.
  bool is_on_its_best_device(int peer) const;
  bool has_old_ucx_on_rdma() const;

  std::unique_ptr<NetworkLinks> network;

 private:
  void pause() override;
  std::string unread_news() override;

  bool uses_ucx_;
};

inline constexpr std::string_view kLinkSecret = "the test's secret";

// "network" has the defaults, "threads" helps the sockets with threads, and "ucx" asks for UCX's own TCP.
NetworkOptions options_for(const std::string& kind, int rank);

// Runs `body(rank)` in `size` threads, and rethrows the first exception.
void in_threads(int size, const std::function<void(int)>& body);

// Of this process. Returns how many there were.
int break_tcp_connections();

// Keeps a test's listeners on loopback, unless the one who runs it has named a device.
void stay_on_loopback();

// The command for a rank that is a process; link_peer.cc has the roles.
std::vector<std::string> peer_command(const std::string& role, const std::string& kind, int rank, int size,
                                      const Board& board);

}  // namespace weft::testing
