#include "collectives/patterns/stages.h"

namespace weft {
namespace {

size_t pieces_of_lane(const Seat& seat, int /*exchange*/) {
  return std::max<size_t>(1, divide_up(seat.schedule.lane_count(), seat.schedule.local_piece));
}

Range piece_of(const Seat& seat, const Turn& turn, int lane) {
  return seat.lane_range(turn.slice, lane).piece(turn.piece, seat.schedule.local_piece);
}

// Visits the lanes that others carry, starting after this rank's so that not all turn to the same carrier.
template <class Visit>
void for_other_lanes(const Seat& seat, const Turn& turn, const Visit& visit) {
  for (int step = 1; step <= seat.schedule.lanes; ++step) {
    const int lane = (seat.lane + step) % seat.schedule.lanes;
    if (lane != seat.lane) visit(seat.carrier(seat.group, lane), piece_of(seat, turn, lane));
  }
}

void send_to_carriers(const Seat& seat, const Turn& turn, StepWriter& steps) {
  for_other_lanes(seat, turn, [&](int carrier, Range range) {
    steps.copy(seat.input(range), Seat::link(carrier, seat.leaves_are_wide()), range.count);
  });
}

void fold_lane(const Seat& seat, const Turn& turn, StepWriter& steps) {
  if (seat.lane < 0) return;
  const Range range = piece_of(seat, turn, seat.lane);
  for (int place = 0; place < seat.members; ++place)
    steps.from(place == seat.place ? seat.input(range)
                                   : Seat::link(seat.member(place), seat.leaves_are_wide()));
  steps.to(seat.sum(turn.slice, range)).write(range.count);
}

void deal_lanes(const Seat& seat, const Turn& turn, StepWriter& steps) {
  if (seat.rank != seat.root) return;
  for_other_lanes(seat, turn, [&](int carrier, Range range) {
    steps.copy(seat.output(range), Seat::link(carrier), range.count);
  });
}

void take_dealt_lane(const Seat& seat, const Turn& turn, StepWriter& steps) {
  if (seat.group != seat.root_group || seat.lane <= 0) return;
  const Range range = piece_of(seat, turn, seat.lane);
  steps.copy(Seat::link(seat.root), seat.output(range), range.count);
}

bool needs_result(const Seat& seat, int rank) {
  return seat.kind == CollectiveKind::all_reduce ||
         (seat.kind == CollectiveKind::reduce) == (rank == seat.root);
}

void hand_out_lane(const Seat& seat, const Turn& turn, StepWriter& steps) {
  if (seat.lane < 0) return;
  const Range range = piece_of(seat, turn, seat.lane);
  steps.from(seat.result(turn.slice, range));
  for (int place = 0; place < seat.members; ++place) {
    if (place != seat.place && needs_result(seat, seat.member(place)))
      steps.to(Seat::link(seat.member(place), seat.widens));
  }
  steps.write(range.count);
}

void collect_lanes(const Seat& seat, const Turn& turn, StepWriter& steps) {
  if (!needs_result(seat, seat.rank)) return;
  for_other_lanes(seat, turn, [&](int carrier, Range range) {
    steps.copy(Seat::link(carrier, seat.widens), seat.output(range), range.count);
  });
}

}  // namespace

constinit const Stage kFoldLanes{.pieces = pieces_of_lane, .send = send_to_carriers, .receive = fold_lane};
constinit const Stage kDealLanes{.pieces = pieces_of_lane, .send = deal_lanes, .receive = take_dealt_lane};
constinit const Stage kHandOutLanes{
    .pieces = pieces_of_lane, .send = hand_out_lane, .receive = collect_lanes};

}  // namespace weft
