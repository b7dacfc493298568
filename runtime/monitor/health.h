// A communicator's first failure, which sticks, and what this rank knows of its peers' lives. Thread-safe.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>

#include "control/status_page.h"
#include "runtime/bootstrap/roster.h"
#include "runtime/monitor/recorder.h"
#include "transport/memory/host_window.h"
#include "transport/shm/host_domain.h"

namespace weft {

class Health {
 public:
  // Collective on each host.
  Health(const Roster& roster, const HostDomain& host, const Recorder& recorder, Seconds timeout);
  Health(const Health&) = delete;
  Health& operator=(const Health&) = delete;
  ~Health();

  const Roster& roster() const { return roster_; }
  const RankIdentity& me() const { return roster_.me(); }
  Presence presence() const { return page_[host_domain_.local_rank()].presence; }
  const HostDomain& host() const { return host_domain_; }
  const StatusPage& page() const { return page_; }
  const Recorder& recorder() const { return recorder_; }

  // What a call that is made now may wait for a peer.
  Seconds timeout() const { return timeout_.load(std::memory_order_relaxed); }
  void set_timeout(Seconds timeout) {
    timeout_.store(timeout, std::memory_order_relaxed);
    recorder_.note_timeout(timeout);
  }

  bool failed() const { return failed_here_.load(std::memory_order_acquire) || page_.has_verdict(); }
  void throw_if_failed() {
    if (failed()) throw first_failure();
  }

  // Fails the communicator on every rank. Returns the first failure, which may be an earlier one.
  Failure record(const Failure& failure);
  // The same for a verdict from another host.
  void adopt(const Failure& verdict);
  // Fails it here. Peers fail only in a call that still needs this rank.
  void leave(Presence how, std::string_view did);

  // The watchdog's round: shows that this process runs, and notes ended peers and the coordinator's verdict.
  void watch();

 private:
  Failure first_failure();
  Failure as_seen_here(const Failure& verdict) const;
  Failure named(const Failure& failure) const;

  const Roster& roster_;
  const HostDomain& host_domain_;
  const Recorder& recorder_;
  std::atomic<Seconds> timeout_;
  HostWindow memory_;
  StatusPage page_;
  std::mutex mutex_;
  std::optional<Failure> first_;
  std::atomic<bool> failed_here_ = false;
};

}  // namespace weft
