#include "runtime/host/mailboxes.h"

#include <algorithm>
#include <utility>

#include "runtime/call/call_id.h"
#include "runtime/host/simd/prefetch.h"
#include "support/units.h"

namespace weft::host {

Mailboxes::Mailboxes(std::span<Workspace> workspaces, int rank)
    : workspaces_(workspaces), rank_(rank), factors_(workspaces.size()) {}

Progress Mailboxes::make_room(size_t bytes, bool all_meet) {
  next_ = {bytes, all_meet};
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
    // The next payload starts the other bank, so that a loop of such calls stays in the same few lines.
    if (current_.all_meet) bank_used_ = kBankBytes;
    std::ranges::copy(payload, workspaces_[rank_].banks[bank_] + *banked_at_);
  } else {
    // Peers are polling the first line and would steal it between stores, so it is written last, in one go.
    const size_t head = std::min(payload.size(), Mailbox::kBytesInFirstLine);
    std::ranges::copy(payload.subspan(head), mine.payload + head);
    std::ranges::copy(payload.first(head), mine.payload);
  }
  mine.signature = call.collective;
  mine.factor = call.factor;
  mine.stamp.store({static_cast<uint32_t>(sequence_), history}, std::memory_order_release);
  // A sender in a stream of calls would wait for each line that a receiver has read.
  if (!current_.all_meet && !payload.empty())
    prefetch_to_write(reinterpret_cast<const std::byte*>(&mailbox(rank_, sequence_ + 2)));
}

std::optional<uint32_t> Mailboxes::history_of(int rank, uint64_t sequence) const {
  const Mailbox::Stamp stamp = mailbox(rank, sequence).stamp.load(std::memory_order_acquire);
  return stamp.sequence == static_cast<uint32_t>(sequence) ? std::optional(stamp.history) : std::nullopt;
}

Progress Mailboxes::meet(int peer) {
  const std::optional<uint32_t> history = history_of(peer, sequence_);
  if (!history) return Progress::stalled;
  const Mailbox& theirs = mailbox(peer, sequence_);
  if (history != histories_[sequence_ % kMostCallsAhead] || theirs.signature != collective_)
    return Progress::mismatch;
  factors_[peer] = theirs.factor;
  if (!current_.all_meet) prefetch_to_read(reinterpret_cast<const std::byte*>(&mailbox(peer, sequence_ + 1)));
  return Progress::done;
}

Progress Mailboxes::meet() {
  bool all_here = true;  // no early exit, so that the misses overlap
  for (int peer = after(rank_); peer != rank_; peer = after(peer))
    all_here &= history_of(peer, sequence_).has_value();
  if (!all_here) return Progress::stalled;

  for (int peer = after(rank_); peer != rank_; peer = after(peer)) {
    if (meet(peer) == Progress::mismatch) return Progress::mismatch;
  }
  agreed_.store(sequence_, std::memory_order_relaxed);
  if (current_.all_meet) reclaim_lines();
  return Progress::done;
}

// Peers hold the lines that they have read, and a next call of the same size would wait to get them back. This
// asks for no more than the processor fetches in the background.
void Mailboxes::reclaim_lines() const {
  constexpr size_t kMostBytes = 16 * kLine;
  const std::byte* const next =
      banked_at_ ? workspaces_[rank_].banks[bank_ ^ 1] : mailbox(rank_, sequence_ + 1).payload;
  for (size_t at = banked_at_ ? 0 : Mailbox::kBytesInFirstLine; at < std::min(current_.bytes, kMostBytes);
       at += kLine)
    prefetch_to_write(next + at);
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
