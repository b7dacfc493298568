#include "runtime/host/shared_team.h"

#include <algorithm>
#include <utility>

#include "runtime/host/simd/prefetch.h"

namespace weft::host {

SharedTeam::SharedTeam(std::span<Workspace> workspaces, int rank)
    : contributions(workspaces, rank, &Workspace::contribution_counters),
      results(workspaces, rank, &Workspace::result_counters),
      filled_cells(workspaces, rank, &Workspace::filled_counters),
      folded_cells(workspaces, rank, &Workspace::folded_counters),
      workspaces_(workspaces),
      rank_(rank),
      sources_(workspaces.size()),
      outputs_(workspaces.size()),
      factors_(workspaces.size()) {}

void SharedTeam::announce(const Call& call, std::span<const std::byte> payload) {
  collective_ = call.collective;
  previous_payload_bytes_ = std::exchange(payload_bytes_, payload.size());
  factors_[rank_] = call.factor;
  Mailbox& mine = workspaces_[rank_].mailbox[++sequence_ & 1];
  // Peers are polling the first line and would steal it between stores, so it is written last, in one go.
  const size_t head = std::min(payload.size(), Mailbox::kInlineBytes);
  std::ranges::copy(payload.subspan(head), mine.payload + head);
  std::ranges::copy(payload.first(head), mine.payload);
  mine.signature = call.collective;
  mine.factor = call.factor;
  mine.sequence.store(sequence_, std::memory_order_release);
}

Progress SharedTeam::meet() {
  bool all_here = true;  // no early exit, so that the misses overlap
  for (int peer = after(rank_); peer != rank_; peer = after(peer))
    all_here &= mailbox(peer).sequence.load(std::memory_order_acquire) == sequence_;
  if (!all_here) return Progress::stalled;

  for (int peer = after(rank_); peer != rank_; peer = after(peer)) {
    if (mailbox(peer).signature != collective_) return Progress::mismatch;
    factors_[peer] = mailbox(peer).factor;
  }
  // Every peer has finished the call before this one.
  contributions.note_all_consumed(contributions.consumed());
  results.note_all_consumed(results.consumed());
  reclaim_other_mailbox();
  return Progress::done;
}

// Peers hold the lines that they read in the last call, and the next call would wait to get them back. This
// asks for no more than the processor fetches in the background.
void SharedTeam::reclaim_other_mailbox() const {
  constexpr size_t kMostBytes = 16 * kLine;
  const std::byte* const payload = workspaces_[rank_].mailbox[~sequence_ & 1].payload;
  for (size_t at = Mailbox::kInlineBytes; at < std::min(previous_payload_bytes_, kMostBytes); at += kLine)
    prefetch_to_write(payload + at);
}

}  // namespace weft::host
