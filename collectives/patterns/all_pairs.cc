// Every group talks to every other. The fold has a source for each group, so it is the contract's tree.
#include "collectives/patterns/stages.h"

namespace weft {
namespace {

bool needs_result(const Seat& seat, int group) {
  return seat.kind == CollectiveKind::all_reduce || group == seat.root_group;
}

// Starts after this rank's own group, so that not all send to the same one at once.
template <class Visit>
void for_other_groups(const Seat& seat, int direction, const Visit& visit) {
  const int groups = seat.groups.groups();
  for (int distance = 1; distance < groups; ++distance)
    visit((seat.group + groups + direction * distance) % groups);
}

void send_to_those_in_need(const Seat& seat, const Operand& source, bool wide, Range range,
                           StepWriter& steps) {
  steps.from(source);
  for_other_groups(seat, 1, [&](int group) {
    if (needs_result(seat, group)) steps.to(seat.on_wire(seat.rail(group, wide), range));
  });
  steps.write(range.count);
}

// What the other groups get.
Operand shared_result(const Seat& seat, size_t slice, Range range) {
  return seat.schedule.wire == Wire::plain ? seat.result(slice, range) : seat.packed_result(slice, range);
}

void fold_all(const Seat& seat, size_t slice, Range range, StepWriter& steps) {
  for (int group = 0; group < seat.groups.groups(); ++group)
    steps.from(group == seat.group ? seat.contribution(slice, range)
                                   : seat.on_wire(seat.rail(group, seat.crosses_wide()), range));
  const Operand shared = shared_result(seat, slice, range);
  steps.to(shared).write(range.count, true);
  // The owner must have the bits that the others unpack.
  if (shared.is_packed()) steps.copy(shared, seat.result(slice, range), range.count);
}

void send_everything(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const Range range = seat.lane_range(turn.slice, seat.lane);
  send_to_those_in_need(seat, seat.contribution(turn.slice, range), seat.crosses_wide(), range, steps);
}

void fold_everything(const Seat& seat, const Turn& turn, StepWriter& steps) {
  if (needs_result(seat, seat.group))
    fold_all(seat, turn.slice, seat.lane_range(turn.slice, seat.lane), steps);
}

Range share_of(const Seat& seat, const Turn& turn, int group) {
  return seat.lane_range(turn.slice, seat.lane).piece(group, seat.schedule.share);
}

void send_shares(const Seat& seat, const Turn& turn, StepWriter& steps) {
  if (turn.exchange == 1) {
    const Range own = share_of(seat, turn, seat.group);
    return send_to_those_in_need(seat, shared_result(seat, turn.slice, own), seat.widens, own, steps);
  }
  for_other_groups(seat, 1, [&](int group) {
    const Range share = share_of(seat, turn, group);
    steps.copy(seat.contribution(turn.slice, share),
               seat.on_wire(seat.rail(group, seat.crosses_wide()), share), share.count);
  });
}

void receive_shares(const Seat& seat, const Turn& turn, StepWriter& steps) {
  if (turn.exchange == 0) return fold_all(seat, turn.slice, share_of(seat, turn, seat.group), steps);
  if (!needs_result(seat, seat.group)) return;
  for_other_groups(seat, -1, [&](int group) {
    const Range share = share_of(seat, turn, group);
    steps.copy(seat.on_wire(seat.rail(group, seat.widens), share), seat.result(turn.slice, share),
               share.count);
  });
}

}  // namespace

constinit const Stage kOneShot{
    .pacing = Pacing::delayed, .send = send_everything, .receive = fold_everything};
constinit const Stage kDirect{.pacing = Pacing::delayed,
                              .exchanges = [](const Route&) { return 2; },
                              .send = send_shares,
                              .receive = receive_shares};

}  // namespace weft
