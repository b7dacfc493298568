#include "runtime/host/pipeline.h"

#include <cstring>

#include "runtime/host/simd/copy.h"

namespace weft::host {

Pipeline::Pipeline(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape)
    : SlicedCall(team, call, placement, shape,
                 reduces(call.collective.kind) ? team.contributions : team.results),
      folds_(reduces(call.collective.kind)),
      first_slot_(staging_.published()) {
  announce(is_staged_anyway() && publish() ? 1 : 0);
}

Progress Pipeline::advance_slices() {
  if (zero_copy() && published_ == 0) publish_in_place();
  bool moved = publish();
  if (consumed_ < published_) moved |= folds_ ? fold() : collect();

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
  const auto stage = [&](int owner) {
    copy_to_shared(slot(me, published_, owner), source(me, published_, owner),
                   slicing_.share(published_, owner).bytes);
  };
  if (folds_) {
    for (int owner = team_.after(me); owner != me; owner = team_.after(owner)) stage(owner);
  } else {
    stage(me);
  }
  staging_.publish();
  ++published_;
  return true;
}

bool Pipeline::fold() {
  if (!staging_.all_have_next()) return false;
  const int me = team_.rank();
  team_.fold([&](int rank) { return source(rank, consumed_, me); },
             call_.out + slicing_.offset_in_part(consumed_), slicing_.share(consumed_, me).bytes);
  staging_.consume();
  ++consumed_;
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
    std::byte* const to = call_.out + share.offset;
    const std::byte* const from = source(owner, consumed_, owner);
    if (from == to) continue;
    if (stream_output_) {
      copy_streaming(to, from, share.bytes);
    } else {
      std::memcpy(to, from, share.bytes);
    }
  }
  staging_.consume();
  owners_collected_ = 0;
  ++consumed_;
  return true;
}

std::byte* Pipeline::slot(int rank, size_t slice, int owner) const {
  Workspace& workspace = team_.workspace(rank);
  const size_t index = (first_slot_ + slice) % kRingSlots;
  return folds_ ? workspace.contributions[index] + owner * slicing_.share_bytes() : workspace.results[index];
}

// Where this rank finds what `rank` has of the share that `owner` owns.
const std::byte* Pipeline::source(int rank, size_t slice, int owner) const {
  if (rank != team_.rank() && !zero_copy()) return slot(rank, slice, owner);
  const std::byte* const input = rank == team_.rank() ? call_.in : input_of(rank);
  return input + (folds_ ? slicing_.share(slice, owner).offset : slicing_.offset_in_part(slice));
}

}  // namespace weft::host
