// The exchanges of a set-up call, over the communicator's own links. Every function is collective.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/bootstrap/roster.h"
#include "runtime/call/call.h"
#include "transport/shm/host_domain.h"

namespace weft {

class SetUp {
 public:
  SetUp(const Roster& roster, const HostDomain& host, std::function<void(const Call&)> run)
      : roster_(roster), host_domain_(host), run_(std::move(run)) {}

  const Roster& roster() const { return roster_; }
  const HostDomain& host() const { return host_domain_; }

  // `step` is collective on each host. If it throws AgreedFailure on one, it does on all.
  void together(const std::function<void()>& step) const;
  // The same for each of these domains, which are made of whole hosts. The Domain lasts for the step.
  void in_each(const Grouping& domains, const std::function<void(const Domain&)>& step) const;
  // `step` is this rank's own. If it throws on any rank, all throw AgreedFailure.
  void agree(const std::function<void()>& step) const {
    together([&] { host_domain_.agree(step); });
  }
  // Comes before the host's first exchange: throws AgreedFailure if a rank lacks the descriptors for it.
  void check_descriptors() const;

  template <class T>
    requires std::is_trivially_copyable_v<T>
  std::vector<T> all_gather(const T& mine) const {
    std::vector<T> all(roster_.size());
    all_gather(&mine, all.data(), sizeof mine);
    return all;
  }
  // Of any lengths.
  std::vector<std::string> all_gather_texts(std::string mine) const;
  std::string broadcast(std::string text, int root) const;
  // Where groups of ranks make their own exchanges through all_gather_texts, whose texts are never empty:
  // takes part in the others' until all have finished.
  void sit_out() const;

 private:
  void share_outcome(const std::function<void()>& step) const;
  void all_gather(const void* mine, void* all, size_t bytes) const;
  void broadcast(void* data, size_t bytes, int root) const;

  const Roster& roster_;
  const HostDomain& host_domain_;
  std::function<void(const Call&)> run_;
};

}  // namespace weft
