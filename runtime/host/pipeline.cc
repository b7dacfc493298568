#include "runtime/host/pipeline.h"

#include "runtime/host/simd/copy.h"

namespace weft::host {

Pipeline::Pipeline(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape)
    : SlicedCall(team, call, placement, shape, team.slots), first_slot_(staging_.published()) {
  announce(is_staged_anyway() && publish() ? 1 : 0);
}

Progress Pipeline::advance_slices() {
  if (zero_copy() && published_ == 0) publish_in_place();
  bool moved = publish();
  if (consumed_ < published_) moved |= collect();

  // Peers must have done with my own buffers.
  if (consumed_ < slicing_.slices() || (zero_copy() && !staging_.all_consumed(staging_.published())))
    return moved ? Progress::moved : Progress::stalled;
  if (stream_output_) finish_streaming();
  return Progress::done;
}

// Every input is ready where it lies.
void Pipeline::publish_in_place() {
  staging_.publish(published_ = slicing_.slices());
  for (int rank = 0; rank < team_.size(); ++rank) staging_.note_published(rank, staging_.published());
}

bool Pipeline::publish() {
  if (published_ == slicing_.slices() || !staging_.has_free_slot()) return false;
  const int me = team_.rank();
  copy_to_shared(slot(me, published_), source(me, published_), slicing_.share(published_, me).bytes);
  staging_.publish();
  ++published_;
  return true;
}

bool Pipeline::collect() {
  const int before = owners_collected_;
  for (; owners_collected_ < team_.size(); ++owners_collected_) {
    // Each rank starts with itself, so that they do not all read from one core.
    const int owner = (team_.rank() + owners_collected_) % team_.size();
    const ByteRange share = slicing_.share(consumed_, owner);
    if (share.bytes == 0) continue;
    if (!staging_.has_next(owner)) {
      staging_.all_have_next();  // refreshes the later owners' counts in the same wait
      return owners_collected_ != before;
    }
    copy_out(call_.out + share.offset, source(owner, consumed_), share.bytes);
  }
  staging_.consume();
  owners_collected_ = 0;
  ++consumed_;
  return true;
}

std::byte* Pipeline::slot(int owner, size_t slice) const {
  return team_.workspace(owner).slots[(first_slot_ + slice) % kRingSlots];
}

const std::byte* Pipeline::source(int owner, size_t slice) const {
  if (owner != team_.rank() && !zero_copy()) return slot(owner, slice);
  return input_of(owner) + slicing_.in_part(slice).offset;
}

}  // namespace weft::host
