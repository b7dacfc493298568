// The ranks of a communicator on one host. During a set-up call, local sockets join them pair by pair and
// carry messages and memory handles. Between such calls it holds one descriptor, its listener.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "support/deadline.h"
#include "transport/memory/domain.h"
#include "transport/shm/lifeline.h"

namespace weft {

class HostDomain final : public Domain {
 public:
  // Collective. `listener` is that of ranks[local_rank].
  HostDomain(std::vector<RankIdentity> ranks, int local_rank, const LocalListener& listener, Seconds timeout,
             std::function<void()> wait_hook = {});

  // What a rank of a domain of that size opens at most during a set-up call.
  static constexpr int descriptors_for(int ranks) { return 2 * ranks + 8; }

  // Collective, at the end of a set-up call: closes the sockets. The next exchange opens them again.
  void disconnect() { sockets_.clear(); }
  // Instead of this rank's next exchange, in which the others then throw this as an AgreedFailure.
  void give_up(const Failure& failure) const noexcept;

  // Between exchanges.
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  // Called while an exchange waits; it may throw.
  void set_wait_hook(std::function<void()> hook) { wait_hook_ = std::move(hook); }

  // The ranks whose processes have ended. Any thread may ask.
  std::vector<int> hung_up() const;

 private:
  void connect() const;
  void connect_to_earlier() const;
  void accept_later() const;
  bool greet(LocalSocket& socket) const;
  std::vector<Message> all_gather(Message mine) const override;
  [[noreturn]] void fail_lost(int peer) const;
  [[noreturn]] void fail_late(int peer) const;

  Seconds timeout_;
  std::optional<LocalListener> listener_;
  mutable std::vector<LocalSocket> sockets_;  // empty while it is disconnected
  std::vector<std::shared_ptr<const Lifeline>> lifelines_;
  std::function<void()> wait_hook_;
};

}  // namespace weft
