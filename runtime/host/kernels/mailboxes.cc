#include "runtime/host/kernels/mailboxes.h"

#include <algorithm>
#include <utility>

#include "runtime/call/call_id.h"
#include "runtime/host/simd/copy.h"
#include "runtime/host/simd/prefetch.h"
#include "support/units.h"

namespace weft::host {
namespace {

constexpr size_t kMostBytesReclaimed = 16 * kLine;  // what a processor fetches in the background

}  // namespace

Mailboxes::Mailboxes(std::span<Workspace> workspaces, int rank)
    : workspaces_(workspaces), rank_(rank), factors_(workspaces.size()) {}

Progress Mailboxes::wait_for_room() {
  const auto [bytes, all_meet] = next_;
  const uint64_t agreed = agreed_.load(std::memory_order_relaxed);
  uint64_t needed = 0;
  // One mailbox stays free for a call in which all meet. To free half of them at once saves reading stamps.
  if (!all_meet && sequence_ + 2 >= agreed + kMostCallsAhead) needed = sequence_ - kMostCallsAhead / 2;
  if (const uint64_t last = last_in_bank_[bank_ ^ 1];
      bytes > Mailbox::kMostBytes && bank_used_ + bytes > kBankBytes && last != 0)
    needed = std::max(needed, last + 1);
  return needed <= agreed ? Progress::done : agree_on(needed);
}

// A mailbox that holds a later call was freed by agreeing with all ranks on a later one.
Progress Mailboxes::agree_on(uint64_t sequence) {
  bool all_here = true;
  for (int peer = after(rank_); peer != rank_; peer = after(peer)) {
    const Mailbox::Stamp stamp = mailbox(peer, sequence).stamp.load(std::memory_order_acquire);
    const auto lead = static_cast<int32_t>(stamp.sequence - static_cast<uint32_t>(sequence));
    if (lead == 0 && stamp.history != histories_[sequence % kMostCallsAhead]) return Progress::mismatch;
    all_here &= lead >= 0;
  }
  if (!all_here) return Progress::stalled;
  agreed_.store(sequence, std::memory_order_relaxed);
  return Progress::done;
}

void Mailboxes::announce(const Call& call, std::span<const std::byte> payload) {
  const uint32_t history = next_history(histories_[sequence_ % kMostCallsAhead], call.collective);
  histories_[++sequence_ % kMostCallsAhead] = history;
  collective_ = call.collective;
  factors_[rank_] = call.factor;
  current_ = std::exchange(next_, {});
  Mailbox& mine = mailbox(rank_, sequence_);

  banked_at_.reset();
  if (current_.bytes > Mailbox::kMostBytes) {
    if (bank_used_ + current_.bytes > kBankBytes) {
      bank_ ^= 1;
      bank_used_ = 0;
    }
    banked_at_ = std::exchange(bank_used_, bank_used_ + round_up(current_.bytes, kFalseSharingRange));
    last_in_bank_[bank_] = sequence_;
    std::ranges::copy(payload, workspaces_[rank_].banks[bank_] + *banked_at_);
    restarts_ = current_.bytes <= kMostBytesReclaimed;
    if (restarts_ && !payload.empty()) lent_bytes_[bank_] = bank_used_;
  } else {
    copy_short(mine.payload, payload.data(), payload.size());
  }
  // After a meeting of all, the banks are free but for its own payload. Short payloads then stay in the few
  // lines that are reclaimed in between. Longer ones move on, for the reason given at SharedTeam::rotate.
  if (current_.all_meet && restarts_) bank_used_ = banked_at_ ? kBankBytes : 0;
  mine.signature = call.collective;
  mine.factor = call.factor;
  mine.stamp.store({static_cast<uint32_t>(sequence_), history}, std::memory_order_release);
  has_waited_ = false;
  if (!current_.all_meet) reclaim_next_mailbox();
}

// Peers still hold that line. Unless one of them comes earlier, this rank's next stamp then needs no round
// trip.
inline void Mailboxes::reclaim_next_mailbox() const {
  prefetch_to_write(reinterpret_cast<const std::byte*>(&mailbox(rank_, sequence_ + 1)));
}

std::optional<uint32_t> Mailboxes::history_of(int rank, uint64_t sequence) const {
  const Mailbox::Stamp stamp = mailbox(rank, sequence).stamp.load(std::memory_order_acquire);
  return stamp.sequence == static_cast<uint32_t>(sequence) ? std::optional(stamp.history) : std::nullopt;
}

// A sender that is ahead has probably written its next mailbox too.
inline Progress Mailboxes::check(int peer) {
  const Mailbox& theirs = mailbox(peer, sequence_);
  if (theirs.stamp.load(std::memory_order_relaxed).history != histories_[sequence_ % kMostCallsAhead] ||
      theirs.signature != collective_)
    return Progress::mismatch;
  factors_[peer] = theirs.factor;
  if (!current_.all_meet && !has_waited_)
    prefetch_to_read(reinterpret_cast<const std::byte*>(&mailbox(peer, sequence_ + 1)));
  return Progress::done;
}

Progress Mailboxes::meet(int peer) {
  if (history_of(peer, sequence_)) return check(peer);
  has_waited_ = true;
  return Progress::stalled;
}

Progress Mailboxes::meet() {
  const int ranks = size();
  // A line or two of payload can travel beside the stamp. Where all ranks poll, that costs the writers too
  // much.
  for (int peer = 0; banked_at_ && !current_.all_meet && current_.bytes <= 2 * kLine && peer < ranks;
       ++peer) {
    for (size_t at = 0; peer != rank_ && at < current_.bytes; at += kLine)
      prefetch_to_read(payload(peer) + at);
  }
  bool all_here = true;  // no early exit, so that the misses overlap
  for (int peer = 0; peer < ranks; ++peer)
    all_here &= peer == rank_ || history_of(peer, sequence_).has_value();
  has_waited_ |= !all_here;
  if (!all_here) return Progress::stalled;

  for (int peer = 0; peer < ranks; ++peer) {
    if (peer != rank_ && check(peer) == Progress::mismatch) return Progress::mismatch;
  }
  agreed_.store(sequence_, std::memory_order_relaxed);
  if (current_.all_meet) reclaim_lines();
  return Progress::done;
}

// The same for the bank that comes next.
void Mailboxes::reclaim_lines() {
  reclaim_next_mailbox();
  const int next = banked_at_ ? bank_ ^ 1 : bank_;
  const size_t lent = std::min(std::exchange(lent_bytes_[next], 0), kMostBytesReclaimed);
  for (size_t at = 0; at < lent; at += kLine) prefetch_to_write(workspaces_[rank_].banks[next] + at);
}

// Nobody agrees on that call, so its mailboxes are never written again.
std::optional<Mailboxes::Difference> Mailboxes::first_difference(uint64_t latest) const {
  const uint64_t agreed = agreed_.load(std::memory_order_relaxed);
  std::optional<uint64_t> first;
  for (int peer = after(rank_); peer != rank_; peer = after(peer)) {
    // Backwards: a peer that has announced a call has announced all before it.
    for (uint64_t sequence = latest; sequence > agreed; --sequence) {
      const std::optional<uint32_t> theirs = history_of(peer, sequence);
      const std::optional<uint32_t> mine = theirs ? history_of(rank_, sequence) : std::nullopt;
      if (!mine) continue;
      if (mine == theirs) break;
      first = std::min(sequence, first.value_or(sequence));
    }
  }
  if (!first) return std::nullopt;
  Difference difference{*first};
  for (int rank = 0; rank < size(); ++rank) {
    difference.calls.push_back(history_of(rank, *first) ? std::optional(mailbox(rank, *first).signature)
                                                        : std::nullopt);
  }
  return difference;
}

}  // namespace weft::host
