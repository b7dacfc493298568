#include "runtime/cuda/backends/peer/block_claim.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "collectives/kernel_limits.h"

namespace weft::cuda {
namespace {

constexpr int kBlocksPerMultiprocessor = 2;  // by the kernels' launch bounds
// Past this point, a waiting kernel should not cripple a running one.
constexpr int kFloor = 8;

struct Claims {
  std::mutex mutex;
  std::set<BlockClaim*> all;
};

Claims& claims() {
  static auto* const all = new Claims;  // communicators may be destroyed by static destructors
  return *all;
}

int half_of_the_rest(const GpuRoom& room, int claimed) {
  const int left = room.multiprocessors * kBlocksPerMultiprocessor - claimed;
  return std::clamp(std::max(left / 2, kFloor) / room.sharers, 1, kMaxCudaBlocks);
}

}  // namespace

int GpuRoom::most_blocks() const { return half_of_the_rest(*this, 0); }

BlockClaim::~BlockClaim() {
  const std::scoped_lock lock(claims().mutex);
  claims().all.erase(this);
}

int BlockClaim::take(int wanted, bool captures, int needed) {
  if (wanted == 1) return 1;
  const std::scoped_lock lock(claims().mutex);
  if (blocks_ < wanted) {
    claims().all.insert(this);
    blocks_ = std::max({blocks_, needed, std::min(wanted, available(available(false) < wanted))});
  }
  const int taken = std::min(wanted, blocks_);
  if (captures) {
    captured_blocks_ = std::max(captured_blocks_, taken);
  } else {
    last_turn_ = order_.next_turn();
  }
  return taken;
}

int BlockClaim::available(bool frees_idle_claims) const {
  int claimed = 0;
  for (BlockClaim* const other : claims().all) {
    if (other == this || other->room_.device != room_.device) continue;
    if (frees_idle_claims && other->blocks_ > other->captured_blocks_ &&
        other->order_.last_finished().number >= other->last_turn_)
      other->blocks_ = other->captured_blocks_;
    claimed += other->blocks_ * other->room_.sharers;
  }
  return half_of_the_rest(room_, claimed);
}

}  // namespace weft::cuda
