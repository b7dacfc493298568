// Who sends how much to whom, in the benchmarks that consist of sends and receives.
#pragma once

#include <vector>

#include "collectives/collective.h"

namespace weft::bench {

// A benchmark of this kind is a ring: each rank sends `count` elements to the next one.
inline constexpr CollectiveKind kSendRecv = CollectiveKind::send;

constexpr bool is_point_to_point(CollectiveKind kind) {
  using enum CollectiveKind;
  return kind == gather || kind == scatter || kind == all_to_all || kind == all_to_all_v || kind == kSendRecv;
}

constexpr int next_in_ring(int rank, int ranks) { return (rank + 1) % ranks; }
constexpr int previous_in_ring(int rank, int ranks) { return (rank + ranks - 1) % ranks; }

// In elements. In an all-to-all-v, each rank sends and receives `count` in all, in parts of the ratio
// 1 : 2 : ... : ranks.
size_t count_between(const Collective& call, int from, int to, int ranks);

// The parts of one rank's buffer, by peer and in elements. They follow each other.
struct Parts {
  static Parts sent_by(int rank, const Collective& call, int ranks);
  static Parts received_by(int rank, const Collective& call, int ranks);

  std::vector<size_t> counts;
  std::vector<size_t> offsets;
};

}  // namespace weft::bench
