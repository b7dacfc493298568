// Flow control for one kind of ring, which every rank has: each publishes slices in order, and consumes a
// slice of all its peers at once. What is known of the peers' counters is remembered, since reading one costs
// a miss.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/host/kernels/workspace.h"

namespace weft::host {

class Ring {
 public:
  Ring(std::span<Workspace> team, int rank, RingCounters Workspace::* counters)
      : team_(team), rank_(rank), counters_(counters), seen_published_(team.size()) {}

  uint64_t published() const { return published_; }
  uint64_t consumed() const { return consumed_; }

  void publish(uint64_t slices = 1) {
    of(rank_).published.store(published_ += slices, std::memory_order_release);
  }
  void consume() { of(rank_).consumed.store(++consumed_, std::memory_order_release); }
  // In its place, where no peer waits for a free slot.
  void skip() { ++consumed_; }

  // Whether `peer` has published the slice that this rank consumes next.
  bool has_next(int peer) {
    if (peer == rank_) return published_ > consumed_;
    uint64_t& seen = seen_published_[peer];
    if (seen <= consumed_) seen = of(peer).published.load(std::memory_order_acquire);
    return seen > consumed_;
  }

  bool all_have_next() {
    bool all = true;  // no early exit, so that the misses overlap
    for (int peer = 0; peer < std::ssize(team_); ++peer) all &= has_next(peer);
    return all;
  }

  bool has_free_slot() { return published_ < kRingSlots || all_consumed(published_ - kRingSlots + 1); }

  bool all_consumed(uint64_t slices) {
    if (seen_consumed_ >= slices) return true;
    uint64_t least = consumed_;
    for (int peer = 0; peer < std::ssize(team_); ++peer) {
      if (peer != rank_) least = std::min(least, of(peer).consumed.load(std::memory_order_acquire));
    }
    seen_consumed_ = std::max(seen_consumed_, least);
    return seen_consumed_ >= slices;
  }

  // What a peer's mailbox implies saves reading its counters.
  void note_published(int peer, uint64_t slices) {
    seen_published_[peer] = std::max(seen_published_[peer], slices);
  }
  void note_all_consumed(uint64_t slices) { seen_consumed_ = std::max(seen_consumed_, slices); }

 private:
  RingCounters& of(int rank) const { return team_[rank].*counters_; }

  std::span<Workspace> team_;
  int rank_;
  RingCounters Workspace::* counters_;
  uint64_t published_ = 0;
  uint64_t consumed_ = 0;
  uint64_t seen_consumed_ = 0;  // by the slowest rank
  std::vector<uint64_t> seen_published_;
};

}  // namespace weft::host
