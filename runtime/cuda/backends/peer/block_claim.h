// A claim on a GPU's blocks. Weft's kernels wait for the peers' kernels, so all that are under way should fit
// on the GPU at once: otherwise ranks that launch them in different orders can shut each other out. Each
// claim takes at most half of what is left, so the sum fits until the floor is reached.
#pragma once

#include "runtime/cuda/stream/stream_order.h"

namespace weft::cuda {

struct GpuRoom {
  // The most that one claim can get.
  int most_blocks() const;

  int device = 0;
  int multiprocessors = 0;
  int sharers = 1;  // ranks on that GPU, each of which accounts for its part of it
};

// For the launches of one order, which run one after another. Once they have all finished, others may take
// its blocks. Nobody sees a graph's launch, so a captured one keeps them.
class BlockClaim {
 public:
  BlockClaim(GpuRoom room, const StreamOrder& order) : room_(room), order_(order) {}
  BlockClaim(const BlockClaim&) = delete;
  BlockClaim& operator=(const BlockClaim&) = delete;
  ~BlockClaim();

  // The blocks for a launch in the order's next turn: from `needed` to `wanted`.
  int take(int wanted, bool captures, int needed = 1);

 private:
  int available(bool frees_idle_claims) const;

  GpuRoom room_;
  const StreamOrder& order_;
  int blocks_ = 0;
  int captured_blocks_ = 0;
  uint64_t last_turn_ = 0;
};

}  // namespace weft::cuda
