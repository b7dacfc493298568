// What one rank writes and its peers read, but for the cells and `outputs_closed`. All zero at the start.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "collectives/collective.h"
#include "collectives/kernel_limits.h"

namespace weft::host {

// Two lines: Intel's prefetcher fetches them in pairs, and some Arm cores have lines this long.
inline constexpr size_t kFalseSharingRange = 128;
inline constexpr size_t kWidestVector = 64;

// The first thing a rank writes in every call, whatever the algorithm. A small payload shares the flag's
// cache line, so one miss brings flag, signature and data.
struct alignas(kFalseSharingRange) Mailbox {
  static constexpr size_t kInlineBytes = 32;

  std::atomic<uint64_t> sequence;
  Collective signature;
  double factor;
  std::byte payload[kHostOneShotBytes + kWidestVector];
};
static_assert(offsetof(Mailbox, payload) + Mailbox::kInlineBytes == 64);

// Counts of slices since the communicator was made. Only the owner writes them.
struct RingCounters {
  alignas(kFalseSharingRange) std::atomic<uint64_t> published;  // of the owner's ring
  alignas(kFalseSharingRange) std::atomic<uint64_t> consumed;   // of all the peers' rings
};

inline constexpr size_t kRingSlots = 4;
inline constexpr size_t kCellSets = 2;  // one is folded while the other is filled

struct Workspace {
  // By the parity of the sequence number. A rank cannot be two calls ahead, because every call reads every
  // peer's mailbox.
  Mailbox mailbox[2];

  // For TwoShot.
  RingCounters filled_counters;
  RingCounters folded_counters;
  alignas(kFalseSharingRange) std::atomic<bool> claims_outputs;
  alignas(kFalseSharingRange) std::atomic<bool> outputs_closed;  // only rank 0's is used
  alignas(4096) std::byte cells[kCellSets][kHostSliceBytes];

  // For Pipeline.
  RingCounters contribution_counters;
  RingCounters result_counters;
  alignas(4096) std::byte contributions[kRingSlots][kHostSliceBytes];  // the shares that others will fold
  std::byte results[kRingSlots][kHostShareBytes];                      // the share that others will copy
};

}  // namespace weft::host
