#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "support/deadline.h"
#include "support/local_socket.h"
#include "transport/lifeline.h"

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

// The ranks of a communicator on one host. During a set-up call, local sockets join them pair by pair and
// carry messages and memory handles. Between such calls a group holds one descriptor, its listener.
class LocalGroup {
 public:
  // Collective. `members` is in rank order, and `listener` is that of members[index].
  LocalGroup(std::vector<RankIdentity> members, int index, const LocalListener& listener, Seconds timeout,
             std::function<void()> wait_hook = {});

  // What a member of a group of that size opens at most during a set-up call.
  static constexpr int descriptors_for(int members) { return 2 * members + 8; }

  int index() const { return index_; }
  int size() const { return static_cast<int>(members_.size()); }
  const RankIdentity& member(int index) const { return members_[index]; }

  // Collective: returns what `make` gave on each member. If it threw on any, all throw AgreedFailure.
  std::vector<Message> exchange(const std::function<Message()>& make) const;
  // Collective: the same, with nothing to pass on.
  void agree(const std::function<void()>& step) const;

  // Collective, at the end of a set-up call: closes the sockets. The next exchange opens them again.
  void disconnect() { sockets_.clear(); }
  // Instead of this member's next exchange, in which the others then throw this as an AgreedFailure.
  void give_up(const Failure& failure) const noexcept;

  // Between exchanges.
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  // Called while an exchange waits; it may throw.
  void set_wait_hook(std::function<void()> hook) { wait_hook_ = std::move(hook); }

  // The members whose processes have ended. Any thread may ask.
  std::vector<int> hung_up() const;

 private:
  void connect() const;
  void connect_to_earlier() const;
  void accept_later() const;
  bool greet(LocalSocket& socket) const;
  std::vector<Message> transfer(Message mine) const;
  [[noreturn]] void fail_lost(int index) const;
  [[noreturn]] void fail_late(int index) const;

  std::vector<RankIdentity> members_;
  int index_;
  Seconds timeout_;
  std::optional<LocalListener> listener_;
  mutable std::vector<LocalSocket> sockets_;  // empty while it is disconnected
  std::vector<std::shared_ptr<const Lifeline>> lifelines_;
  std::function<void()> wait_hook_;
};

}  // namespace weft
