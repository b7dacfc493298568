// Cuts a large call on host memory into slices, and each slice into one share for every rank. A share's owner
// is the rank that folds it, or that hands it to the others. Shares near the end may be short or empty.
#pragma once

#include <cstddef>

#include "collectives/collective.h"
#include "support/units.h"

namespace weft {

struct ByteRange {
  size_t offset;
  size_t bytes;
};

class Slicing {
 public:
  // Shares hold at most `max_share` bytes and are multiples of `granule`. They are evened out.
  Slicing(const Collective& collective, int ranks, size_t max_share, size_t granule)
      : bytes_(collective.bytes()),
        owners_(ranks - (collective.kind == CollectiveKind::reduce)),
        root_(collective.root),
        kind_(collective.kind) {
    const size_t per_owner = is_split() ? divide_up(bytes_, owners_) : bytes_;
    if (per_owner == 0) return;
    const size_t rounds = divide_up(per_owner, max_share);
    share_ = divide_up(per_owner, rounds * granule) * granule;
    slices_ = divide_up(per_owner, share_);
  }

  size_t slices() const { return slices_; }
  size_t share_bytes() const { return share_; }

  // Where a share lies in the call's longer buffer.
  ByteRange share(size_t slice, int owner) const {
    if (kind_ == CollectiveKind::reduce) {  // its root has the result to collect, so it owns no share
      if (owner == root_) return {0, 0};
      owner -= owner > root_;
    }
    if (is_split()) return clipped(0, (slice * owners_ + owner) * share_);
    return clipped(owner * bytes_, slice * share_);
  }

  // Where it lies in its owner's part: all-gather's or broadcast's input, or reduce-scatter's output.
  ByteRange in_part(size_t slice) const { return clipped(0, slice * share_); }

 private:
  bool is_split() const { return reduces(kind_) && !has_part_per_rank(kind_); }

  ByteRange clipped(size_t base, size_t offset) const {
    if (offset >= bytes_) return {0, 0};
    return {base + offset, bytes_ - offset < share_ ? bytes_ - offset : share_};
  }

  size_t bytes_ = 0;
  size_t share_ = 0;
  size_t slices_ = 0;
  int owners_ = 0;
  int root_ = 0;
  CollectiveKind kind_ = CollectiveKind::barrier;
};

}  // namespace weft
