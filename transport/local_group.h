#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "support/deadline.h"
#include "support/local_socket.h"

namespace weft {

struct RankIdentity {
  int rank = 0;  // in the communicator
  int pid = 0;
  std::string host;
  std::string socket;  // its listener

  // "rank 3 (pid 4711 on node12)"
  std::string describe() const;
};

// If `failure` is a lack of some resource and names no rank, the same with `where` as its culprit.
Failure located(const Failure& failure, const RankIdentity& where);

// A failure that every member throws at the same point, so that the group can go on.
class AgreedFailure : public Failure {
  using Failure::Failure;
};

// The ranks of a communicator on one host, joined pair by pair with local sockets. These carry set-up
// messages and memory handles, and a socket that closes tells of its peer's end.
class LocalGroup {
 public:
  // Collective. `members` is in rank order, and `listener` is that of members[index].
  LocalGroup(std::vector<RankIdentity> members, int index, const LocalListener& listener, Seconds timeout);

  int index() const { return index_; }
  int size() const { return static_cast<int>(members_.size()); }
  const RankIdentity& member(int index) const { return members_[index]; }

  // Collective: returns what `make` gave on each member. If it threw on any, all throw AgreedFailure.
  std::vector<Message> exchange(const std::function<Message()>& make) const;
  // Collective: the same, with nothing to pass on.
  void agree(const std::function<void()>& step) const;

  // Between exchanges.
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  // Called while an exchange waits; it may throw.
  void set_wait_hook(std::function<void()> hook) { wait_hook_ = std::move(hook); }

  // The members whose sockets have closed. Any thread may ask.
  std::vector<int> hung_up() const;
  // A forked child must not keep the sockets open: they would hide its parent's death.
  void close_in_child() { sockets_.clear(); }

 private:
  void connect_to_earlier();
  void accept_later(const LocalListener& listener);
  std::vector<Message> transfer(Message mine) const;
  [[noreturn]] void fail_lost(int index) const;
  [[noreturn]] void fail_late(int index) const;

  std::vector<RankIdentity> members_;
  int index_;
  Seconds timeout_;
  std::vector<LocalSocket> sockets_;
  std::function<void()> wait_hook_;
};

}  // namespace weft
