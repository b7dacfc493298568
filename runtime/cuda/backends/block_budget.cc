#include "runtime/cuda/backends/block_budget.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "collectives/kernel_limits.h"

namespace weft::cuda {
namespace {

constexpr int kBlocksPerMultiprocessor = 2;  // by the kernels' launch bounds
// Enough loads in flight to fill NVLink, while most of the GPU goes on computing. Ranks that share a GPU are
// bound by its memory instead, which takes every multiprocessor to fill.
constexpr int kBlocksForLinks = 32;
// Past this point, an idle communicator's claim should not cripple a busy one.
constexpr int kFloor = 8;

struct Claims {
  std::mutex mutex;
  std::map<int, int> blocks_by_device;
};

Claims& claims() {
  static auto* const all = new Claims;  // communicators may be destroyed by static destructors
  return *all;
}

}  // namespace

BlockBudget::BlockBudget(int device, int multiprocessors, int sharers, int cap)
    : device_(device), sharers_(sharers) {
  const std::scoped_lock lock(claims().mutex);
  int& claimed = claims().blocks_by_device[device];
  const int available =
      std::max((multiprocessors * kBlocksPerMultiprocessor - claimed) / 2, kFloor) / sharers;
  const int wanted = cap > 0 ? cap : sharers > 1 ? multiprocessors : kBlocksForLinks;
  blocks_ = std::clamp(std::min(wanted, available), 1, kMaxCudaBlocks);
  claimed += blocks_ * sharers;
}

BlockBudget::~BlockBudget() {
  const std::scoped_lock lock(claims().mutex);
  claims().blocks_by_device[device_] -= blocks_ * sharers_;
}

}  // namespace weft::cuda
