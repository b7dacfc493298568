#include "runtime/host/kernels/broadcast.h"

namespace weft::host {

Broadcast::Broadcast(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape)
    : SlicedCall(team, call, placement, shape, team.slots),
      root_(call.collective.root),
      first_slot_(staging_.published()) {
  announce(is_staged_anyway() && team.rank() == root_ && publish() ? 1 : 0);
}

Progress Broadcast::advance_slices() {
  // The others' counts only keep up with the root's, for when their turn comes.
  if ((zero_copy() || team_.rank() != root_) && published_ == 0)
    staging_.publish(published_ = slicing_.slices());
  if (zero_copy()) staging_.note_published(root_, staging_.published());
  bool moved = publish();
  if (consumed_ < published_) moved |= collect();

  const bool is_read = zero_copy() && team_.rank() == root_ && !staging_.all_consumed(staging_.published());
  if (consumed_ < slicing_.slices() || is_read) return moved ? Progress::moved : Progress::stalled;
  if (stream_output_) finish_streaming();
  return Progress::done;
}

bool Broadcast::publish() {
  if (published_ == slicing_.slices() || !staging_.has_free_slot()) return false;
  const ByteRange slice = slicing_.in_part(published_);
  copy_to_shared(slot(published_++), call_.in + slice.offset, slice.bytes);
  staging_.publish();
  return true;
}

bool Broadcast::collect() {
  if (!staging_.has_next(root_)) return false;
  const ByteRange slice = slicing_.in_part(consumed_);
  if (team_.rank() != root_)
    copy_out(call_.out + slice.offset, zero_copy() ? input_of(root_) + slice.offset : slot(consumed_),
             slice.bytes);
  staging_.consume();
  ++consumed_;
  return true;
}

std::byte* Broadcast::slot(size_t slice) const {
  return team_.workspace(root_).slots[(first_slot_ + slice) % kRingSlots] + offset_;
}

}  // namespace weft::host
