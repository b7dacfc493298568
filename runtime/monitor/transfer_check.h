// Compares CUDA transfers on the host: NCCL compares none, and a kernel stops at the first that differs.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/call/transfer.h"

namespace weft {

// Each rank streams its transfers to their peers, and matches theirs with its own. That shows a count or a
// type that differs, and which peer of an exchange has not made its part. Thread-safe.
class TransferCheck {
 public:
  struct Batch {
    int peer;
    std::vector<Collective> transfers;
  };
  struct Difference {
    Collective sent;
    Collective expected;  // by this rank, from the rank that is its root
  };

  // `exchange` numbers the call. Nobody knows when a graph's transfers run, so after one of them the order of
  // that pair and direction is no longer compared.
  void add(std::span<const Transfer> transfers, uint64_t exchange, bool captured);

  // What the peers have not been told yet.
  std::vector<Batch> take_batches(size_t most_transfers);
  void receive(int peer, std::span<const Collective> transfers);

  // Those found since the last time, the earliest first.
  std::vector<Difference> take_differences();
  // A transfer of that exchange which its peer has not enqueued.
  std::optional<Collective> unmatched(uint64_t exchange) const;

 private:
  struct Mine {
    Collective transfer;
    uint64_t exchange;
  };
  struct Direction {
    std::deque<Mine> mine;
    std::deque<Collective> theirs;
    bool was_captured = false;  // here
    bool is_over = false;
  };

  void match(Direction& direction);

  mutable std::mutex mutex_;
  std::map<int, Direction> directions_;            // by the key of this rank's transfers
  std::map<int, std::vector<Collective>> untold_;  // by peer
  std::vector<Difference> differences_;
};

}  // namespace weft
