#pragma once

#include <cstring>

#include "runtime/host/shared_team.h"

namespace weft::host {

// What the ranks say of their buffers as a large call begins.
class Offers {
 public:
  Offers(SharedTeam& team, const CallPlacement& placement, CollectiveKind kind)
      : team_(team), placement_(placement), mine_(placement.offer(kind)) {}

  // Without shared buffers here the call is staged whatever the peers offer. Then its first slice need not
  // wait for them, and the mailbox's flag can stand for that slice's.
  bool is_staged_anyway() const { return mine_.in_buffer == 0; }

  void announce(const Call& call, size_t staged_slices) {
    mine_.staged_slices = staged_slices;
    team_.announce(call, std::as_bytes(std::span(&mine_, 1)));
  }

  // The rest is for after the meeting.
  Offer of(int rank) const {
    Offer offer = mine_;
    if (rank != team_.rank()) std::memcpy(&offer, team_.mailbox(rank).payload, sizeof offer);
    return offer;
  }

  // Notes the slices that the ranks have staged in `ring`. Returns whether the call can do without it.
  bool settle(Ring& ring) const {
    bool all_match = true;
    for (int rank = 0; rank < team_.size(); ++rank) {
      const Offer offer = of(rank);
      all_match &= offer.matches(mine_);
      ring.note_published(rank, ring.consumed() + offer.staged_slices);
    }
    return all_match;
  }

  const std::byte* input_of(int rank) const { return placement_.in.bases[rank] + of(rank).in_offset; }
  std::byte* output_of(int rank) const { return placement_.out.bases[rank] + of(rank).out_offset; }

 private:
  SharedTeam& team_;
  CallPlacement placement_;
  Offer mine_;
};

}  // namespace weft::host
