#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>

#include "launcher/agent/nic_watch.h"
#include "launcher/agent/watched_rank.h"
#include "launcher/agent/xid_watch.h"
#include "launcher/wire/streams.h"
#include "support/socket/local_socket.h"

namespace weft::launcher {

// One a host: it stands between the host's processes and the coordinator. Being outside them, it can tell a
// dead one from a stopped one from a late one. It has no thread, and never waits for a process.
class Agent {
 public:
  struct Hooks {
    std::function<void(const Upward& message)> send;
    std::function<std::optional<Outage>()> outage;  // of the line to the coordinator
    // Returns the job's name, or throws to refuse the process.
    std::function<std::string(const control::Attach& attach)> admit;
  };

  Agent(LocalListener listener, std::string host, Hooks hooks);

  const std::string& socket_name() const { return listener_.name(); }
  // Whether any process is connected.
  bool has_clients() const { return !clients_.empty(); }

  // What to wait on, and for how long at most, before the next advance().
  std::vector<int> fds() const;
  std::chrono::milliseconds patience() const;
  void advance();
  void handle(Downward message);

  // From a supervisor, about its children.
  void note_start(int process, int pid, int generation);
  void note_exit(int process, const std::string& ending, int status);

  // Tells every process, now and later.
  void lose_coordinator(const std::string& reason);
  // Whether both the coordinator and a rank on another host have been silent for WEFT_HOST_TIMEOUT. The
  // communicators with ranks elsewhere have then failed.
  bool is_cut_off() const { return is_cut_off_; }

 private:
  struct Client {
    LocalSocket socket;
    int process = -1;                                   // until it attaches
    std::deque<std::shared_ptr<const Message>> unsent;  // while its socket is full
  };
  struct Watched {
    Process process;
    Client* client = nullptr;
    std::map<std::pair<uint64_t, int>, WatchedRank> ranks;  // by communicator and rank
    bool is_child = false;
    // It has gone, but its exit status may follow in a moment.
    std::optional<Deadline> limbo;
    // Its requests that have no answer yet, and the time that each has left.
    std::vector<std::pair<control::Shrink, Seconds>> shrinks;
  };

  // False once the client has gone.
  bool read_from(Client& client);
  void attach(Client& client, const control::Attach& attach);
  void serve(Watched& watched, control::ToAgent message, const FileDescriptor& file);
  void relay(Watched& watched, control::Request request);
  void look_round();
  void sample_usage();
  void fail_ranks_cut_off();
  static void post(Client& client, std::shared_ptr<const Message> wrapped = nullptr);
  void deliver(Delivery delivery);
  void report_end(Watched& watched);
  void answer_survey();
  void look_at(Watched& watched) const;
  Member read(WatchedRank& rank, int calls);

  LocalListener listener_;
  std::string host_;
  Hooks hooks_;
  std::list<Client> clients_;
  std::map<int, Watched> watched_;
  std::optional<Survey> survey_;
  Deadline survey_patience_{Seconds(0)};
  Deadline round_{Seconds(0)};
  std::optional<std::string> detached_;
  bool is_cut_off_ = false;
  XidWatch xids_;
  NicWatch nics_;
  int64_t second_sampled_ = 0;
};

// WEFT_HOST_ID, or the host's name.
std::string agent_host_name();

}  // namespace weft::launcher
