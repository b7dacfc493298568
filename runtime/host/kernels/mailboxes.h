// The exchange with which every call on one host begins: a rank announces its signature and a payload, and
// reads those of the peers that it needs.
//
// A rank that needs none runs ahead, until its mailboxes or banks are full. Each stamp holds the history, so
// to agree with a peer on one call is to agree on all before it.
//
// A rank does not read back what it has written: a peer's read takes the line out of its cache.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "runtime/call/call.h"
#include "runtime/host/kernels/workspace.h"
#include "runtime/progress/progress.h"

namespace weft::host {

class Mailboxes {
 public:
  Mailboxes(std::span<Workspace> workspaces, int rank);

  // Before a call in which every rank meets all, with a payload that a mailbox holds, this is not needed.
  // Otherwise: stalled until no peer reads what a payload of `bytes` would replace; then done or mismatch.
  Progress make_room(size_t bytes, bool all_meet) {
    next_ = {bytes, all_meet};
    const bool is_free = sequence_ + 2 < agreed_.load(std::memory_order_relaxed) + kMostCallsAhead;
    return is_free && bytes <= Mailbox::kMostBytes ? Progress::done : wait_for_room();
  }
  // Begins the next call. The payload is empty, or has the bytes that all ranks have made room for.
  void announce(const Call& call, std::span<const std::byte> payload);
  // Stalled until every rank has announced; then done or mismatch.
  Progress meet();
  // The same for one peer.
  Progress meet(int peer);

  // These two are for the ranks that have been met.
  const std::byte* payload(int rank) const {
    return banked_at_ ? workspaces_[rank].banks[bank_] + *banked_at_ : mailbox(rank, sequence_).payload;
  }
  const double* factors() const { return factors_.data(); }
  const Collective& collective() const { return collective_; }

  struct Difference {
    uint64_t sequence;
    std::vector<std::optional<Collective>> calls;  // by rank; empty if it has not announced that call
  };
  // The first call, up to this rank's `latest`, in which a peer is seen to differ. For any thread.
  std::optional<Difference> first_difference(uint64_t latest) const;

 private:
  int size() const { return static_cast<int>(workspaces_.size()); }
  int after(int rank) const { return rank + 1 == size() ? 0 : rank + 1; }
  Mailbox& mailbox(int rank, uint64_t sequence) const {
    // Far apart, or the prefetcher of a rank that polls one would take the next from its writer.
    return workspaces_[rank].mailboxes[sequence * 33 % kMostCallsAhead];
  }
  // Empty unless the mailbox holds that call.
  std::optional<uint32_t> history_of(int rank, uint64_t sequence) const;
  Progress wait_for_room();
  Progress check(int peer);
  Progress agree_on(uint64_t sequence);
  void reclaim_next_mailbox() const;
  void reclaim_lines();

  std::span<Workspace> workspaces_;
  int rank_;
  uint64_t sequence_ = 0;  // of the current call; the first is 1
  // Every rank has announced this call, with the same history, and so has completed those before it.
  std::atomic<uint64_t> agreed_ = 0;
  std::array<uint32_t, kMostCallsAhead> histories_{};
  Collective collective_;
  bool has_waited_ = false;
  std::array<size_t, 2> lent_bytes_{};  // of each bank, that peers may have in their caches
  std::vector<double> factors_;

  // These depend only on the history, so all ranks find a payload in the same place.
  struct Room {
    size_t bytes = 0;
    bool all_meet = true;
  };
  Room next_;
  Room current_;
  int bank_ = 0;
  size_t bank_used_ = 0;
  bool restarts_ = false;
  std::optional<size_t> banked_at_;
  std::array<uint64_t, 2> last_in_bank_{};
};

}  // namespace weft::host
