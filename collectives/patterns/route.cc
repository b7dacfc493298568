#include "collectives/patterns/route.h"

#include "collectives/patterns/stages.h"

namespace weft {

Route::Route(const Schedule& plan, const Collective& collective, const Grouping& grouping)
    : schedule(plan),
      groups(grouping),
      kind(collective.count == 0 ? CollectiveKind::all_reduce : collective.kind),
      type(collective.type),
      op(collective.op),
      count(collective.count),
      root(has_root(kind) ? collective.root : 0),
      widens(collective.precision.widens && count > 0) {}

std::array<const Stage*, 3> Route::stages() const {
  const bool alone = groups.sizes().max == 1;
  const Stage* const handing_out = alone ? nullptr : &kHandOutLanes;
  switch (kind) {
    case CollectiveKind::all_reduce:
    case CollectiveKind::reduce:
      return {crosses_from_input() ? nullptr : &kFoldLanes, &crossing(), handing_out};
    case CollectiveKind::broadcast:
      return {schedule.lanes > 1 ? &kDealLanes : nullptr, &crossing(), handing_out};
    case CollectiveKind::reduce_scatter: return {alone ? nullptr : &kFoldParts, &crossing(), nullptr};
    case CollectiveKind::all_gather: return {nullptr, &crossing(), alone ? nullptr : &kHandOutParts};
    default: return {nullptr, &crossing(), nullptr};
  }
}

const Stage& Route::crossing() const {
  const bool all_pairs = schedule.pattern == Pattern::all_pairs;
  if (kind == CollectiveKind::reduce_scatter) return all_pairs ? kScatterSums : kScatterByHalving;
  if (kind == CollectiveKind::all_gather) return all_pairs ? kSpreadParts : kSpreadByDoubling;
  if (has_part_per_rank(kind)) return kMoveParts;
  switch (schedule.pattern) {
    case Pattern::one_shot: return kOneShot;
    case Pattern::all_pairs: return kDirect;
    case Pattern::doubling:
    case Pattern::halving: return kButterfly;
    case Pattern::ring: return kRing;
    case Pattern::tree: return kind == CollectiveKind::all_reduce ? kTreeUpAndDown : kTreeOneWay;
    case Pattern::binary_tree:
    case Pattern::chain: return kPipeline;
  }
  __builtin_unreachable();
}

bool Route::crosses_from_input() const {
  const Pattern pattern = schedule.pattern;
  // These fold into the same range again and again, so they start from a copy.
  const bool accumulates =
      pattern == Pattern::doubling || pattern == Pattern::halving || pattern == Pattern::tree;
  // Where every rank folds, each must take its own scaled contribution as rounded for the others.
  const bool rounds_first = pattern == Pattern::one_shot && op == ReduceOp::scaled_sum && !schedule.wide;
  return groups.sizes().max == 1 && !accumulates && !rounds_first;
}

bool Route::crosses_wide() const {
  const bool sends_leaves = schedule.pattern == Pattern::one_shot || schedule.pattern == Pattern::all_pairs;
  return sends_leaves && crosses_from_input() ? leaves_are_wide() : schedule.wide;
}

int Route::carriers() const {
  if (has_part_per_rank(kind)) return groups.sizes().min;
  return count == 0
             ? 1
             : static_cast<int>(std::min<size_t>(schedule.lanes, divide_up(count, schedule.lane_count())));
}

Seat::Seat(const Route& route, int own_rank)
    : Route(route),
      rank(own_rank),
      group(groups.group_of(rank)),
      place(groups.local_rank_of(rank)),
      members(groups.size(group)),
      root_group(groups.group_of(root)),
      root_place(groups.local_rank_of(root)),
      lane(group == root_group ? (place - root_place + members) % members : place) {
  if (lane >= schedule.lanes && !has_part_per_rank(kind)) lane = -1;
}

Operand Seat::slot(size_t slice, size_t element) const {
  return {.place = Place::scratch,
          .wide = schedule.wide,
          .offset = slice % schedule.slots * schedule.slot_bytes + element * width(schedule.wide)};
}

Operand Seat::sum(size_t slice, Range range) const {
  return sums_in_scratch() ? slot(slice, range.first - lane_range(slice, lane).first) : output(range);
}

Operand Seat::on_wire(Operand message, Range range) const {
  if (schedule.wire == Wire::plain) return message;
  message.wide = false;
  message.wire = schedule.wire;
  message.element = range.first;
  return message;
}

Operand Seat::packed_result(size_t slice, Range range) const {
  Operand end = slot(slice, 0);
  end.offset += schedule.slot_bytes - schedule.share * kMostPackedBytes;
  return on_wire(end, range);
}

Operand Seat::result(size_t slice, Range range) const {
  if (kind != CollectiveKind::reduce || rank == root) return output(range);
  // Only the root has an output. The others use the end of the slot.
  const size_t from_end = lane_range(slice, lane).first + schedule.lane_count() - range.first;
  return {.place = Place::scratch,
          .offset = slot(slice, 0).offset + schedule.slot_bytes - from_end * size_of(type)};
}

}  // namespace weft
