// How a domain's kernels pass tokens through their staging.
#pragma once

#include "collectives/kernel_limits.h"
#include "collectives/moe/layout.h"

namespace weft::moe {

// A slice is a few tokens of one rank. Its slot starts with a mask from each peer, of those of the peer's
// tokens that have a row on this rank. Then it has a record for each token.
struct StagingPlan {
  static constexpr int kMostTokens = 32;

  int blocks;
  int tokens;  // of a slice, at most
  uint32_t mask_bytes;
  uint32_t record_bytes;

  WEFT_HOST_DEVICE size_t slot_bytes() const { return mask_bytes + size_t{record_bytes} * tokens; }
};

// Alike on all ranks of the domain.
StagingPlan plan_staging(size_t record_bytes, int ranks, int most_blocks);

}  // namespace weft::moe
