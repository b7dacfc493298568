#include "collectives/moe/plan.h"

#include <algorithm>

#include "support/units.h"

namespace weft::moe {
namespace {

// A step should outlast its flags' round trip. Larger slots only push each other out of L2.
constexpr size_t kSliceBytes = 32768;
constexpr size_t kLine = 128;

}  // namespace

StagingPlan plan_staging(size_t record_bytes, int ranks, int most_blocks) {
  const size_t mask_bytes = round_up(ranks * sizeof(uint32_t), kLine);
  record_bytes = round_up(record_bytes, kLine);
  const size_t room = kCudaStagingBytes / kCudaSlots;
  const size_t blocks = std::min<size_t>(most_blocks, room / (mask_bytes + record_bytes));
  const size_t tokens = std::min(room / blocks - mask_bytes, kSliceBytes) / record_bytes;
  return {static_cast<int>(blocks), static_cast<int>(std::clamp<size_t>(tokens, 1, StagingPlan::kMostTokens)),
          static_cast<uint32_t>(mask_bytes), static_cast<uint32_t>(record_bytes)};
}

}  // namespace weft::moe
