#include "runtime/host/kernels/sliced_call.h"

#include <cstring>

namespace weft::host {

SlicedCall::SlicedCall(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape,
                       Ring& staging)
    : team_(team),
      call_(call),
      slicing_(call.collective, team.size(), shape.max_share, kHostShareGranule),
      stream_output_(shape.stream_output),
      staging_(staging),
      offset_(
          team.rotate(slicing_.share_bytes(), &staging == &team.slots ? kHostShareBytes : team.cell_bytes())),
      placement_(placement),
      match_(placement.match(call.collective.kind)) {}

void SlicedCall::announce(size_t staged_slices) {
  match_.staged_slices = staged_slices;
  team_.mailboxes.announce(call_, std::as_bytes(std::span(&match_, 1)));
}

Progress SlicedCall::advance() {
  if (!met_) {
    const Progress meeting = team_.mailboxes.meet();
    if (meeting != Progress::done) return meeting;
    met_ = true;
    staging_.note_all_consumed(staging_.consumed());  // every peer has finished the call before this one
    compare_buffers();
  }
  return advance_slices();
}

BufferMatch SlicedCall::match_of(int rank) const {
  BufferMatch match = match_;
  if (rank != team_.rank()) std::memcpy(&match, team_.mailboxes.payload(rank), sizeof match);
  return match;
}

void SlicedCall::compare_buffers() {
  zero_copy_ = true;
  for (int rank = 0; rank < team_.size(); ++rank) {
    const BufferMatch match = match_of(rank);
    zero_copy_ &= match.agrees_with(match_);
    staging_.note_published(rank, staging_.consumed() + match.staged_slices);
  }
}

}  // namespace weft::host
