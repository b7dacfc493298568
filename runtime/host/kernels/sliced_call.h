// A large call. As it begins, the ranks compare their buffers. If all have the same shared ones it
// is zero-copy, and otherwise its slices are staged in the workspaces.
#pragma once

#include "runtime/host/kernels/shared_team.h"
#include "runtime/host/kernels/slicing.h"

namespace weft::host {

struct SliceShape {
  size_t max_share;
  bool stream_output;  // write past the caches
};

class SlicedCall {
 public:
  SlicedCall(const SlicedCall&) = delete;
  SlicedCall& operator=(const SlicedCall&) = delete;
  virtual ~SlicedCall() = default;

  Progress advance();

  // Whether the result came from the peers' own buffers.
  bool zero_copy() const { return zero_copy_; }
  // Whether peers may use this rank's buffers, which they can begin to do before it knows.
  bool offers_buffers() const { return !is_staged_anyway(); }

 protected:
  SlicedCall(SharedTeam& team, const Call& call, const CallPlacement& placement, SliceShape shape,
             Ring& staging);

  // Without shared buffers here the call is staged whatever the peers have. Then its first slice need not
  // wait for them, and the mailbox's flag can stand for that slice's.
  bool is_staged_anyway() const { return match_.in_buffer == 0; }
  void announce(size_t staged_slices);
  std::byte* cell(int holder, size_t slice, int peer) const {
    return team_.cell(holder, slice, peer) + offset_;
  }
  void copy_out(std::byte* to, const std::byte* from, size_t bytes) const {
    host::copy_out(to, from, bytes, stream_output_);
  }

  // For a peer, only in a zero-copy call.
  const std::byte* input_of(int rank) const {
    return rank == team_.rank() ? call_.in : placement_.in.bases[rank] + match_of(rank).in_offset;
  }
  std::byte* output_of(int rank) const { return placement_.out.bases[rank] + match_of(rank).out_offset; }

  SharedTeam& team_;
  const Call call_;
  const Slicing slicing_;
  const bool stream_output_;
  Ring& staging_;
  const size_t offset_;  // in each cell or slot

 private:
  // Called once the ranks have met.
  virtual Progress advance_slices() = 0;

  BufferMatch match_of(int rank) const;
  void compare_buffers();

  CallPlacement placement_;
  BufferMatch match_;
  bool met_ = false;
  bool zero_copy_ = false;
};

}  // namespace weft::host
