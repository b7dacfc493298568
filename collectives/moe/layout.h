// The rows that tokens get at their experts' ranks, for host and device. docs/moe.md states it in words.
#pragma once

#include <climits>
#include <cstddef>
#include <cstdint>

#include "collectives/host_device.h"

namespace weft::moe {

inline constexpr int kMaxLocalExperts = 1024;

// The values are those of weft/moe.h.
enum class Layout : int { by_expert, by_rank };

// What all ranks agree on.
struct Shape {
  int ranks = 1;
  int top_k = 1;
  int local_experts = 1;
  Layout layout = Layout::by_expert;
  int alignment = 1;
  int capacity = 0;
  int expert_capacity = 0;
  int max_tokens = 0;

  WEFT_HOST_DEVICE int experts() const { return ranks * local_experts; }
  // The most rows of a token. Its places behind them are empty.
  WEFT_HOST_DEVICE int width() const { return layout == Layout::by_rank && ranks < top_k ? ranks : top_k; }
  // A rank counts the tokens of each of its experts, and in the last bin those of any.
  WEFT_HOST_DEVICE int bins() const { return local_experts + 1; }
  // 0 if the rows are not known before the call.
  WEFT_HOST_DEVICE int stated_rows() const {
    return expert_capacity > 0 ? local_experts * expert_capacity : capacity;
  }
  // The rows that an expert with that many tokens takes up.
  WEFT_HOST_DEVICE int64_t rows_for(int tokens) const {
    const unsigned multiple = alignment;
    return layout == Layout::by_rank ? 0
           : expert_capacity > 0     ? expert_capacity
           : multiple == 1           ? tokens
                                     : (tokens + multiple - 1) / multiple * multiple;
  }
  WEFT_HOST_DEVICE int limit() const {
    return expert_capacity > 0 ? expert_capacity : capacity > 0 ? capacity : INT_MAX;
  }
  WEFT_HOST_DEVICE bool has_room(int busiest_expert, int64_t rows) const {
    return (expert_capacity > 0 ? busiest_expert : rows) <= limit();
  }
};

// Of weft_moe_routing.sizes.
inline size_t sizes_length(const Shape& shape) { return 1 + size_t{4} * shape.ranks; }

// A row of a rank.
using Place = int64_t;
inline constexpr Place kNowhere = -1;
inline constexpr Place kSpoiled = -2;  // after a failure; it makes the token's sum NaN

WEFT_HOST_DEVICE Place place_at(int rank, int row) { return Place{rank} << 32 | row; }
WEFT_HOST_DEVICE int rank_of(Place place) { return static_cast<int>(place >> 32); }
WEFT_HOST_DEVICE uint32_t row_of(Place place) { return static_cast<uint32_t>(place); }

// What a source tells all ranks of one destination is its tally: a count for each bin, and then this.
struct BadId {
  int32_t entry_plus_one;  // 0 if all its ids are in range
  int32_t low;
  int32_t high;
};
WEFT_HOST_DEVICE int tally_words(const Shape& shape) { return shape.bins() + int{sizeof(BadId) / 4}; }

struct Fault {
  enum Reason : uint32_t { none, bad_id, rank_overflows, expert_overflows };

  WEFT_HOST_DEVICE static Fault of(const Shape& shape, int source, BadId bad) {
    const auto id = static_cast<int64_t>(uint64_t(uint32_t(bad.high)) << 32 | uint32_t(bad.low));
    return {bad_id, source, id, (bad.entry_plus_one - 1) / shape.top_k, 0, shape.experts()};
  }

  uint32_t reason;
  int32_t rank;
  int64_t expert;  // the id, or that rank's busiest
  int64_t tokens;  // which one has the id, or how many that expert has
  int64_t rows;    // that the rank needs
  int64_t limit;
};

// From the `totals` of a destination's bins, gives its `offsets` as weft_moe_routing has them.
WEFT_HOST_DEVICE Fault lay_out(const Shape shape, int destination, const int* __restrict__ totals,
                               int* __restrict__ offsets) {
  const int experts = shape.local_experts;
  int64_t rows = 0;
  int most = 0;
  for (int expert = 0; expert < experts; ++expert) {
    const int total = totals[expert];
    most = total > most ? total : most;
    offsets[expert] = static_cast<int>(rows);
    rows += shape.rows_for(total);
  }
  if (shape.layout == Layout::by_rank) rows = totals[experts];
  offsets[experts] = static_cast<int>(rows);

  if (shape.has_room(most, rows)) return {};
  int busiest = 0;
  while (totals[busiest] != most) ++busiest;
  return {shape.expert_capacity > 0 ? Fault::expert_overflows : Fault::rank_overflows,
          destination,
          int64_t{destination} * experts + busiest,
          most,
          rows,
          shape.limit()};
}

// How many ranks below `rank` have one of a token's experts. That is its place's index, in the layout by
// rank.
template <class ForEachId>
WEFT_HOST_DEVICE int ranks_below(const Shape& shape, int rank, const ForEachId& for_each_id) {
  const int end = rank * shape.local_experts;
  for (int count = 0, from = 0;; ++count) {
    int least = end;
    for_each_id([&](int /*k*/, int id) { least = id >= from && id < least ? id : least; });
    if (least == end) return count;
    from = (least / shape.local_experts + 1) * shape.local_experts;
  }
}

}  // namespace weft::moe
