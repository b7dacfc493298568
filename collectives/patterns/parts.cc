// A rank's part crosses to each other group once, through its stand-in there: the rank with the same place,
// counted round and round if that group is smaller. So ragged groups keep all their ranks at work.
#include "collectives/patterns/stages.h"

namespace weft {
namespace {

int stand_in(const Seat& seat, int group) {
  return seat.groups.rank_at(group, seat.place % seat.groups.size(group));
}

// The rank for which a place of this group stands in at its `index`th turn, or -1. Turn 0 is for itself.
int client(const Seat& seat, int place, int index, int direction) {
  const int groups = seat.groups.groups();
  const int group = (seat.group + groups + direction * (index % groups)) % groups;
  const int client_place = place + index / groups * seat.members;
  return client_place < seat.groups.size(group) ? seat.groups.rank_at(group, client_place) : -1;
}

Range slice_of_part(const Seat& seat, const Turn& turn) { return seat.lane_range(turn.slice, 0); }

// Inside a group, the pieces run through each client's share in turn.
struct LocalPiece {
  static size_t per_client(const Seat& seat) {
    return divide_up(seat.schedule.share, seat.schedule.local_piece);
  }
  static size_t all(const Seat& seat, int /*exchange*/) {
    return per_client(seat) * seat.turns(seat.members);
  }

  LocalPiece(const Seat& seat, const Turn& turn)
      : index(static_cast<int>(turn.piece / per_client(seat))),
        range(slice_of_part(seat, turn).piece(turn.piece % per_client(seat), seat.schedule.local_piece)) {}

  int index;
  Range range;
};

// Visits the other ranks of the group, with their clients' ranges.
template <class Visit>
void for_other_members(const Seat& seat, const LocalPiece& piece, const Visit& visit) {
  for (int distance = 1; distance < seat.members; ++distance) {
    const int place = (seat.place + distance) % seat.members;
    const int owner = client(seat, place, piece.index, 1);
    if (owner >= 0) visit(seat.member(place), seat.in_part(owner, piece.range));
  }
}

Operand sum_for(const Seat& seat, const Turn& turn, int index, Range range) {
  if (seat.crosses_from_input()) return seat.input(seat.in_part(client(seat, seat.place, index, 1), range));
  return seat.slot(turn.slice, index * seat.schedule.share + range.first - slice_of_part(seat, turn).first);
}

void send_to_stand_ins(const Seat& seat, const Turn& turn, StepWriter& steps) {
  for_other_members(seat, LocalPiece(seat, turn), [&](int member, Range range) {
    steps.copy(seat.input(range), Seat::link(member, seat.leaves_are_wide()), range.count);
  });
}

void fold_for_client(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const LocalPiece piece(seat, turn);
  const int owner = client(seat, seat.place, piece.index, 1);
  if (owner < 0) return;
  for (int place = 0; place < seat.members; ++place) {
    steps.from(place == seat.place ? seat.input(seat.in_part(owner, piece.range))
                                   : Seat::link(seat.member(place), seat.leaves_are_wide()));
  }
  steps.to(sum_for(seat, turn, piece.index, piece.range)).write(piece.range.count);
}

void send_sums(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const Range range = slice_of_part(seat, turn);
  for (int index = 1; index < seat.turns(seat.members); ++index) {
    const int owner = client(seat, seat.place, index, 1);
    if (owner < 0) continue;
    steps.copy(sum_for(seat, turn, index, range),
               seat.on_wire(Seat::link(owner, seat.crosses_wide()), seat.in_part(owner, range)), range.count);
  }
}

void fold_sums(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const Range range = slice_of_part(seat, turn);
  for (int group = 0; group < seat.groups.groups(); ++group) {
    steps.from(group == seat.group
                   ? sum_for(seat, turn, 0, range)
                   : seat.on_wire(Seat::link(stand_in(seat, group), seat.crosses_wide()), range));
  }
  steps.to(seat.output(range)).write(range.count, true);
}

void send_own_part(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const Range range = slice_of_part(seat, turn);
  const int groups = seat.groups.groups();
  steps.from(seat.input(range));
  for (int distance = 1; distance < groups; ++distance)
    steps.to(Seat::link(stand_in(seat, (seat.group + distance) % groups)));
  steps.to(seat.output(seat.in_part(seat.rank, range))).write(range.count);
}

void receive_clients_parts(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const Range range = slice_of_part(seat, turn);
  for (int index = 1; index < seat.turns(seat.members); ++index) {
    const int owner = client(seat, seat.place, index, -1);
    if (owner >= 0) steps.copy(Seat::link(owner), seat.output(seat.in_part(owner, range)), range.count);
  }
}

void hand_out_part(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const LocalPiece piece(seat, turn);
  const int owner = client(seat, seat.place, piece.index, 1);
  if (owner < 0) return;
  steps.from(seat.output(seat.in_part(owner, piece.range)));
  for (int place = 0; place < seat.members; ++place) {
    if (place != seat.place) steps.to(Seat::link(seat.member(place)));
  }
  steps.write(piece.range.count);
}

void collect_parts(const Seat& seat, const Turn& turn, StepWriter& steps) {
  for_other_members(seat, LocalPiece(seat, turn), [&](int member, Range range) {
    steps.copy(Seat::link(member), seat.output(range), range.count);
  });
}

// Gather, scatter and all-to-all send each part straight to its place. All of a slice is sent before any of
// it is received, so an all-to-all works in place.
Operand part_for(const Seat& seat, int rank, Range range) {
  return seat.input(input_has_parts(seat.kind) ? seat.in_part(rank, range) : range);
}

Operand part_from(const Seat& seat, int rank, Range range) {
  return seat.output(output_has_parts(seat.kind) ? seat.in_part(rank, range) : range);
}

void send_parts(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const Range range = slice_of_part(seat, turn);
  const auto send = [&](int rank) { steps.copy(part_for(seat, rank, range), Seat::link(rank), range.count); };
  if (seat.kind == CollectiveKind::gather) {
    if (seat.rank != seat.root) send(seat.root);
  } else if (seat.kind == CollectiveKind::all_to_all || seat.rank == seat.root) {
    const int ranks = seat.groups.ranks();
    for (int distance = 1; distance < ranks; ++distance) send((seat.rank + distance) % ranks);
  }
}

void receive_parts(const Seat& seat, const Turn& turn, StepWriter& steps) {
  const Range range = slice_of_part(seat, turn);
  const auto receive = [&](int rank) {
    const Operand source = rank == seat.rank ? part_for(seat, rank, range) : Seat::link(rank);
    steps.copy(source, part_from(seat, rank, range), range.count);
  };
  if (seat.kind == CollectiveKind::scatter) {
    receive(seat.root);
  } else if (seat.kind == CollectiveKind::all_to_all || seat.rank == seat.root) {
    const int ranks = seat.groups.ranks();
    for (int distance = 0; distance < ranks; ++distance) receive((seat.rank + ranks - distance) % ranks);
  }
}

}  // namespace

constinit const Stage kFoldParts{
    .pieces = LocalPiece::all, .send = send_to_stand_ins, .receive = fold_for_client};
constinit const Stage kScatterSums{.pacing = Pacing::delayed, .send = send_sums, .receive = fold_sums};
constinit const Stage kSpreadParts{
    .pacing = Pacing::delayed, .send = send_own_part, .receive = receive_clients_parts};
constinit const Stage kHandOutParts{
    .pieces = LocalPiece::all, .send = hand_out_part, .receive = collect_parts};
constinit const Stage kMoveParts{.pacing = Pacing::delayed, .send = send_parts, .receive = receive_parts};

}  // namespace weft
