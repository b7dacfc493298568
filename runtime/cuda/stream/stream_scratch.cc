#include "runtime/cuda/stream/stream_scratch.h"

#include <algorithm>
#include <utility>

#include "support/units.h"

namespace weft::cuda {

std::byte* StreamScratch::take_bytes(size_t bytes) {
  constexpr size_t kAlignment = 256;
  bytes = round_up(std::max<size_t>(bytes, 1), kAlignment);
  for (; block_ < blocks_.size() && used_ + bytes > blocks_[block_].bytes; ++block_) used_ = 0;
  if (block_ == blocks_.size()) {
    // With room to spare, so that counts which vary a little do not add a block each.
    const size_t size =
        round_up(std::max(bytes + bytes / 4, blocks_.empty() ? 0 : blocks_.back().bytes), 2 * kMiB);
    const OutsideCaptures outside;
    blocks_.push_back({allocate_on_device(size), size});
  }
  return blocks_[block_].memory.get() + std::exchange(used_, used_ + bytes);
}

}  // namespace weft::cuda
