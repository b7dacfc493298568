#include "runtime/host/sliced_call.h"

#include <cstring>

namespace weft::host {

SlicedCall::SlicedCall(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape,
                       Ring& staging)
    : team_(team),
      call_(call),
      slicing_(call.collective, team.size(), shape.max_share, kHostShareGranule),
      stream_output_(shape.stream_output),
      staging_(staging),
      placement_(placement),
      offer_(placement.offer(call.collective.kind)) {}

void SlicedCall::announce(size_t staged_slices) {
  offer_.staged_slices = staged_slices;
  team_.announce(call_, std::as_bytes(std::span(&offer_, 1)));
}

Progress SlicedCall::advance() {
  if (!met_) {
    const Progress meeting = team_.meet();
    if (meeting != Progress::done) return meeting;
    met_ = true;
    settle_offers();
  }
  return advance_slices();
}

Offer SlicedCall::offer_of(int rank) const {
  Offer offer = offer_;
  if (rank != team_.rank()) std::memcpy(&offer, team_.mailbox(rank).payload, sizeof offer);
  return offer;
}

void SlicedCall::settle_offers() {
  direct_ = true;
  for (int rank = 0; rank < team_.size(); ++rank) {
    const Offer offer = offer_of(rank);
    direct_ &= offer.matches(offer_);
    staging_.note_published(rank, staging_.consumed() + offer.staged_slices);
  }
}

}  // namespace weft::host
