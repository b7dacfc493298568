// Cuts a large call into slices, and each slice into one share for every rank. A share's owner is the rank
// that folds it, or that hands it to the others. Shares near the end may be short or empty.
#pragma once

#include <cstddef>

#include "collectives/collective.h"
#include "collectives/host_device.h"

namespace weft {

struct ByteRange {
  size_t offset;
  size_t bytes;
};

// Whether a rank's input has a share for every owner, as opposed to being its own share.
constexpr bool contributes_shares(CollectiveKind kind) { return reduces(kind) || input_has_parts(kind); }

class Slicing {
 public:
  Slicing() = default;

  // Shares hold at most `max_share` bytes and are multiples of `granule`. They are evened out so that the
  // slices divide well among `workers`.
  Slicing(const Collective& collective, int ranks, size_t max_share, size_t granule, size_t workers = 1)
      : bytes_(collective.bytes()), ranks_(ranks), root_(collective.root), kind_(collective.kind) {
    const auto divide_up = [](size_t value, size_t divisor) { return (value + divisor - 1) / divisor; };
    const size_t per_owner = is_split() ? divide_up(bytes_, ranks) : bytes_;
    if (per_owner == 0) return;
    const size_t rounds = divide_up(per_owner, max_share * workers);
    share_ = divide_up(per_owner, rounds * workers * granule) * granule;
    slices_ = divide_up(per_owner, share_);
  }

  WEFT_HOST_DEVICE size_t slices() const { return slices_; }
  WEFT_HOST_DEVICE size_t share_bytes() const { return share_; }

  // Where a share lies in the call's longer buffer.
  WEFT_HOST_DEVICE ByteRange share(size_t slice, int owner) const {
    if (is_split()) return clipped(0, (slice * ranks_ + owner) * share_);
    if (kind_ != CollectiveKind::broadcast) return clipped(owner * bytes_, slice * share_);
    return owner == root_ ? clipped(0, slice * share_) : ByteRange{0, 0};
  }

  // Where it lies in its owner's part: all-gather's or broadcast's input, or reduce-scatter's output.
  WEFT_HOST_DEVICE size_t offset_in_part(size_t slice) const { return slice * share_; }

 private:
  WEFT_HOST_DEVICE bool is_split() const { return reduces(kind_) && !has_part_per_rank(kind_); }

  WEFT_HOST_DEVICE ByteRange clipped(size_t base, size_t offset) const {
    if (offset >= bytes_) return {0, 0};
    return {base + offset, bytes_ - offset < share_ ? bytes_ - offset : share_};
  }

  size_t bytes_ = 0;
  size_t share_ = 0;
  size_t slices_ = 0;
  int ranks_ = 0;
  int root_ = 0;
  CollectiveKind kind_ = CollectiveKind::barrier;
};

}  // namespace weft
