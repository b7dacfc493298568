// This process's one connection to its host's agent. It is thread-safe and has no thread: whoever waits,
// reads.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "control/messages.h"
#include "support/deadline.h"
#include "support/socket/local_socket.h"

namespace weft {

inline constexpr const char* kWithoutAgents =
    "Collectives go on with their own deadlines, but there is no weft status or weft_shrink";

// The coordinator itself waits two seconds for a host that does not answer.
inline constexpr Seconds kVerdictLimit{3};

class AgentLink {
 public:
  struct Connection {
    LocalSocket socket;  // attached
    std::string job;
    int process = 0;
    bool speaks_for_host = false;  // this process is the one to say that the agent has gone
  };

  // Null if this process has none. It lasts as long as the process; the child of a fork starts without.
  static AgentLink* current();
  // The current one or, if that is missing or lost, a new one from `connect`.
  static AgentLink& establish(const std::function<Connection()>& connect);

  // Sends the first message on a new socket, and returns the job's name. Unset if the agent has just left.
  static std::optional<std::string> attach(const LocalSocket& socket, const control::Attach& attach,
                                           Seconds limit);

  const std::string& job() const { return connection_.job; }
  // This process's number in the job.
  int process() const { return connection_.process; }
  // Why nothing more will come, if so.
  std::optional<std::string> loss();

  void request(control::Request request);
  // For what may be lost: it is dropped unless the agent keeps up.
  void offer(const control::ToAgent& message);
  // Whether any has come since this was last asked.
  bool take_news_of_verdicts();
  // Removes and returns the first news that is wanted. Unset after `limit`, or once the link is lost.
  // `meanwhile` is called every few milliseconds, and may throw.
  std::optional<control::News> await(const std::function<bool(const control::News&)>& wanted, Seconds limit,
                                     const std::function<void()>& meanwhile = {});

  // A verdict is kept for as long as its communicator has a rank open here.
  void open(const control::Open& open, const FileDescriptor& page);
  void close(const control::Close& close);
  std::optional<control::Verdict> verdict(uint64_t communicator, Seconds limit);

  // The verdict on a communicator that this process does not have open.
  std::optional<control::Verdict> ask_for_verdict(const control::Trouble& trouble, Seconds limit);

 private:
  void forget(uint64_t communicator);
  explicit AgentLink(Connection connection) : connection_(std::move(connection)) {}

  void send(const control::ToAgent& message, int file = -1);
  void wait_until(const std::function<bool()>& done, Seconds limit,
                  const std::function<void()>& meanwhile = {});
  // With the lock held.
  void read();

  Connection connection_;
  std::mutex mutex_;
  std::deque<control::News> news_;
  std::multiset<uint64_t> open_;
  std::map<uint64_t, control::Verdict> verdicts_;
  std::optional<std::string> loss_;
  bool loss_is_told_ = false;
  bool has_had_verdicts_ = false;
};

}  // namespace weft
