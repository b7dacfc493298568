// The way that a call's slices take under a schedule.
#pragma once

#include <algorithm>
#include <array>

#include "collectives/schedule/schedule.h"
#include "collectives/schedule/step.h"

namespace weft {

struct Stage;

// Elements of a buffer.
struct Range {
  size_t first = 0;
  size_t count = 0;

  // Near the end, a piece may be short or empty.
  Range piece(size_t index, size_t size) const {
    const size_t skipped = std::min(index * size, count);
    return {first + skipped, std::min(size, count - skipped)};
  }
};

struct Route {
  static constexpr size_t kMostPackedBytes = 2;  // of a value, in any wire format

  Route(const Schedule& plan, const Collective& collective, const Grouping& grouping);

  // Inside the groups, between them, and inside again. The first and the last may be null.
  std::array<const Stage*, 3> stages() const;
  const Stage& crossing() const;

  size_t width(bool wide) const { return wide ? sizeof(float) : size_of(type); }
  // A contribution widens without loss wherever it is folded, unless it has been scaled.
  bool leaves_are_wide() const { return schedule.wide && op == ReduceOp::scaled_sum; }
  // Whether the groups are single ranks, whose contributions the pattern takes straight from the input.
  bool crosses_from_input() const;
  // Whether the first messages between groups are fp32.
  bool crosses_wide() const;
  bool shares_wide_results() const { return widens && kind == CollectiveKind::all_reduce; }
  // Otherwise partial sums lie in the output, where the result will replace them.
  bool sums_in_scratch() const {
    return !crosses_from_input() && (schedule.wide || kind != CollectiveKind::all_reduce);
  }
  // The ranks of a group that have data to carry between groups. A short call does not fill every lane.
  int carriers() const;
  // A rank stands in for the ranks of other groups that have its place, and for further ones if its own group
  // is smaller. This is for how many at most.
  int turns(int members) const { return groups.groups() * ((groups.sizes().max + members - 1) / members); }

  const Schedule& schedule;
  const Grouping& groups;
  CollectiveKind kind;  // a barrier is an all-reduce of nothing
  DataType type;
  ReduceOp op;
  size_t count;
  int root;
  bool widens;
};

// One rank's part in a route.
struct Seat : Route {
  Seat(const Route& route, int own_rank);

  int member(int member_place) const { return groups.rank_at(group, member_place); }
  // The rank that carries a lane for a group. A root carries the first.
  int carrier(int of_group, int of_lane) const {
    const int shift = of_group == root_group ? root_place : 0;
    return groups.rank_at(of_group, (of_lane + shift) % groups.size(of_group));
  }

  // What a slice holds of a lane, or of each rank's part.
  Range lane_range(size_t slice, int of_lane) const {
    return Range{0, count}.piece(slice * schedule.lanes + of_lane, schedule.lane_count());
  }
  Range in_part(int owner, Range range) const { return {owner * count + range.first, range.count}; }

  Operand input(Range range) const {
    return {.place = Place::input, .raw = reduces(kind), .offset = range.first * size_of(type)};
  }
  Operand output(Range range) const {
    return {.place = Place::output, .wide = widens, .offset = range.first * width(widens)};
  }
  // The slice's slot, from its `element` on.
  Operand slot(size_t slice, size_t element) const;
  static Operand link(int peer, bool wide = false) {
    return {.place = Place::link, .wide = wide, .peer = peer};
  }

  // Where a carrier keeps a range of its lane: its partial sum, what its group contributes, and the result.
  Operand sum(size_t slice, Range range) const;
  Operand contribution(size_t slice, Range range) const {
    return crosses_from_input() ? input(range) : sum(slice, range);
  }
  Operand result(size_t slice, Range range) const;
  // The link to the carrier of this rank's lane in another group.
  Operand rail(int to_group, bool wide = false) const { return link(carrier(to_group, lane), wide); }
  // The same message, in the schedule's wire format if it has one. `range` is of the input.
  Operand on_wire(Operand message, Range range) const;
  // Where the owner of a share keeps its result in that format.
  Operand packed_result(size_t slice, Range range) const;

  int rank;
  int group;
  int place;
  int members;  // of its group
  int root_group;
  int root_place;
  int lane;  // that it carries; -1 for none
};

}  // namespace weft
