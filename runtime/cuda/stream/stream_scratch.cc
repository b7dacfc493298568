#include "runtime/cuda/stream/stream_scratch.h"

#include <algorithm>
#include <utility>

#include "support/error.h"
#include "support/units.h"

namespace weft::cuda {

void StreamScratch::grow_to(size_t bytes) {
  const OutsideCaptures outside;
  int device = 0;
  size_t free = 0;
  size_t total = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  if (!range_) range_.emplace(device, round_up(total, kGiB));
  // With room to spare, so that counts which vary a little do not add a mapping each.
  const PhysicalMemory more = PhysicalMemory::create(device, bytes + bytes / 8 - mapped_, false);
  start_ = range_->map(mapped_, more) - mapped_;
  mapped_ += more.bytes();
}

std::byte* StreamScratch::take_bytes(size_t bytes) {
  constexpr size_t kAlignment = 256;
  const size_t end = used_ + round_up(std::max<size_t>(bytes, 1), kAlignment);
  if (end > mapped_) grow_to(end);
  return start_ + std::exchange(used_, end);
}

}  // namespace weft::cuda
