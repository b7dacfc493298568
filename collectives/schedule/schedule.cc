#include "collectives/schedule/schedule.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "collectives/patterns/stages.h"

namespace weft {
namespace {

// Elements. Shares then start at multiples of 16 bytes.
constexpr size_t kGranule = 16;
// Up to here, fp32 partial sums cost no more than narrow ones: the time goes into the messages themselves.
constexpr size_t kCheapWideCount = 256;
constexpr size_t kUnlimited = std::numeric_limits<size_t>::max() >> 24;

size_t granule_of(const Schedule& schedule) {
  return schedule.wire == Wire::plain ? kGranule : Int8Block::kValues;
}

bool serves(Pattern pattern, Spread spread, CollectiveKind kind) {
  using enum Pattern;
  const auto among = [&](auto... patterns) { return ((pattern == patterns) || ...); };
  const bool flat = spread == Spread::flat;
  const bool parts_go_straight = pattern == all_pairs && spread != Spread::leaders;
  switch (kind) {
    case CollectiveKind::barrier: return spread != Spread::rails && among(one_shot, doubling, tree);
    case CollectiveKind::all_reduce: return among(one_shot, all_pairs, doubling, halving, ring, tree);
    case CollectiveKind::reduce: return among(one_shot, all_pairs, tree, binary_tree, chain);
    case CollectiveKind::broadcast: return among(tree, binary_tree, chain);
    case CollectiveKind::all_gather: return parts_go_straight || (flat && pattern == doubling);
    case CollectiveKind::reduce_scatter: return parts_go_straight || (flat && pattern == halving);
    default: return flat && pattern == all_pairs;
  }
}

bool follows_the_tree(Pattern pattern, CollectiveKind kind, int groups) {
  if (pattern == Pattern::doubling || pattern == Pattern::halving)
    return kind == CollectiveKind::all_reduce && std::has_single_bit(static_cast<unsigned>(groups));
  return pattern == Pattern::one_shot || pattern == Pattern::all_pairs || pattern == Pattern::tree;
}

// The largest share that the links allow.
size_t fit_to_links(Schedule& schedule, const Route& route, const Grouping& hosts,
                    const ScheduleLimits& limits) {
  const int groups = route.groups.groups();
  size_t cross_bytes = limits.remote_message_bytes;
  if (hosts.groups() == 1) cross_bytes = limits.local_message_bytes;
  if (groups > hosts.groups()) cross_bytes = std::min(cross_bytes, limits.local_message_bytes);
  const auto piece = [&](size_t bytes, bool wide, Wire wire) {
    const Operand message{.wide = wide || route.shares_wide_results(), .wire = wire};
    const size_t granule = granule_of(schedule);
    return schedule.in_rounds ? kUnlimited : bytes / message.bytes(granule, route.type) * granule;
  };
  schedule.local_piece = piece(limits.local_message_bytes, route.leaves_are_wide(), Wire::plain);
  schedule.cross_piece = piece(cross_bytes, route.crosses_wide(), schedule.wire);
  schedule.lookahead = schedule.in_rounds ? 0 : limits.depth / 2;

  if (has_part_per_rank(route.kind)) return schedule.cross_piece;
  const auto pairs = static_cast<int>(std::bit_floor(static_cast<unsigned>(groups)));
  switch (schedule.pattern) {
    case Pattern::all_pairs: schedule.shares = groups; return schedule.cross_piece;
    case Pattern::ring: schedule.shares = groups; return schedule.cross_piece * schedule.lookahead;
    case Pattern::halving:
      schedule.shares = pairs;
      return schedule.cross_piece * (pairs == groups ? 2 : 1) / pairs;
    default: return schedule.cross_piece;
  }
}

// Bytes of scratch for each element of a share.
struct ScratchNeed {
  size_t in_slot = 0;
  size_t spare = 0;
};

ScratchNeed scratch_need(const Route& route) {
  if (!reduces(route.kind)) return {};
  const Schedule& schedule = route.schedule;
  const size_t groups = route.groups.groups();
  const size_t members = route.groups.sizes().max;
  const bool scatters = route.kind == CollectiveKind::reduce_scatter;
  // The shares that a rank folds for its group, in the smallest group at most.
  const size_t held = scatters ? route.turns(route.groups.sizes().min) : schedule.shares;

  ScratchNeed need;
  if (route.sums_in_scratch()) need.in_slot += held * route.width(schedule.wide);
  if (route.kind == CollectiveKind::reduce) need.in_slot += held * route.width(false);
  const bool packs = schedule.wire != Wire::plain;
  if (packs && !scatters) need.in_slot += Route::kMostPackedBytes;
  if (schedule.in_rounds) {
    // What is received waits there for its fold, and what must be scaled before it is sent.
    // A smaller group's ranks take more turns, with fewer leaves each: less than twice as many in all.
    const size_t turns = !scatters ? held : groups * (route.groups.sizes().is_even() ? 1 : 2);
    const size_t leaves = members == 1 ? groups : turns * members;
    need.spare = leaves * route.width(route.leaves_are_wide()) * (route.op == ReduceOp::scaled_sum ? 2 : 1);
    if (members > 1) need.spare += groups * route.width(schedule.wide);
    // A round packs contributions, and receives both those and results.
    if (packs) need.spare += (turns + 2 * groups) * Route::kMostPackedBytes;
  }
  return need;
}

// Cuts the call into even slices, as large as the links and the scratch allow.
bool cut_into_slices(Schedule& schedule, const Route& route, size_t largest, const ScheduleLimits& limits) {
  const ScratchNeed need = scratch_need(route);
  // One message's worth, in which a step widens this rank's contribution.
  const bool widens = schedule.wide && !schedule.in_rounds;
  const size_t fixed = widens ? std::max(limits.local_message_bytes, limits.remote_message_bytes) : 0;
  if (fixed > limits.scratch_bytes) return false;
  const size_t granule = granule_of(schedule);
  const auto fitting = [&](int slots) {
    const size_t each = need.in_slot * slots + need.spare;
    return std::min(largest, each == 0 ? largest : (limits.scratch_bytes - fixed) / each) / granule * granule;
  };

  const size_t wanted =
      round_up(divide_up(route.count, size_t{1} * schedule.lanes * schedule.shares), granule);
  schedule.share = wanted;
  schedule.slots = 1;
  if (wanted > fitting(1)) {
    const Stage& crossing = route.crossing();
    if (crossing.pacing == Pacing::whole_call) return false;
    const int exchanges = crossing.exchanges(route);
    // A link serves two exchanges, and holds the messages of `delay` slices for each. Patterns with more
    // exchanges keep the wire busy with less.
    if (crossing.pacing == Pacing::delayed && !schedule.in_rounds)
      schedule.delay = exchanges > 2 ? 1 : std::min(2, (limits.depth - 1) / 2);
    const bool folds_throughout = route.kind != CollectiveKind::all_reduce || schedule.shares == 1;
    schedule.slots = schedule.in_rounds ? (route.kind == CollectiveKind::reduce ? 4 : 2)
                                        : 1 + schedule.delay * (folds_throughout ? exchanges : exchanges / 2);
    const size_t most = fitting(schedule.slots);
    if (most == 0) return false;
    schedule.share = round_up(divide_up(wanted, divide_up(wanted, most)), granule);
    schedule.slices = divide_up(route.count, schedule.lane_count() * schedule.lanes);
  }
  schedule.slot_bytes = need.in_slot * schedule.share;
  schedule.scratch_bytes = schedule.slot_bytes * schedule.slots + need.spare * schedule.share + fixed;
  return true;
}

}  // namespace

std::optional<Schedule> make_schedule(const ScheduleRequest& request, const Collective& collective,
                                      const Grouping& hosts, const ScheduleLimits& limits) {
  const CollectiveKind kind = collective.count == 0 ? CollectiveKind::barrier : collective.kind;
  if (hosts.ranks() == 1 || !serves(request.pattern, request.spread, kind)) return std::nullopt;
  if (request.in_rounds && (request.pattern != Pattern::all_pairs || !reduces(kind))) return std::nullopt;
  const bool converts = reduces(kind) && (collective.precision.widens || request.wire != Wire::plain);
  if (converts && request.pattern != Pattern::all_pairs) return std::nullopt;

  Schedule schedule{request};
  schedule.exact = request.exact && reduces(kind);
  schedule.block = request.spread == Spread::flat ? 1 : schedule.exact ? hosts.subtree_size() : 0;
  const Grouping groups = schedule.groups(hosts);
  if (request.spread != Spread::flat && (groups.groups() == 1 || groups.sizes().max == 1))
    return std::nullopt;
  if (schedule.exact && !follows_the_tree(request.pattern, kind, groups.groups())) return std::nullopt;
  if (request.spread == Spread::rails && !has_part_per_rank(kind)) {
    schedule.lanes = groups.sizes().min;
    if (schedule.lanes == 1) return std::nullopt;  // that is the leaders' schedule
  }
  const bool wide_is_cheap = collective.count <= kCheapWideCount && collective.depends_on_order();
  // An average that fits the type must not overflow on the way. bf16 has the range of fp32.
  const bool needs_range = collective.op == ReduceOp::average && collective.type != DataType::bfloat16;
  schedule.wide = reduces(kind) && is_narrow_float(collective.type) &&
                  (schedule.exact || converts || wide_is_cheap || needs_range);

  const Route route(schedule, collective, groups);
  size_t largest = fit_to_links(schedule, route, hosts, limits);
  if (schedule.local_piece == 0 || schedule.cross_piece == 0) return std::nullopt;
  if (route.crossing().pacing == Pacing::whole_call) largest = std::numeric_limits<size_t>::max();
  if (!cut_into_slices(schedule, route, largest, limits)) return std::nullopt;
  return schedule;
}

}  // namespace weft
