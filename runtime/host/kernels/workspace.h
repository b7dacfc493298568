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

// The first thing a rank writes in every call, whatever the algorithm. A small payload shares the stamp's
// cache line, so one miss brings stamp, signature and data.
struct alignas(kFalseSharingRange) Mailbox {
  static constexpr size_t kMostBytes = 32;

  // The call's number and the history up to it, in one word, so that they can be compared at any time.
  struct alignas(8) Stamp {
    uint32_t sequence;
    uint32_t history;
  };

  std::atomic<Stamp> stamp;
  Collective signature;
  double factor;
  std::byte payload[kMostBytes + kWidestVector];
};
static_assert(offsetof(Mailbox, payload) + Mailbox::kMostBytes == 64);

inline constexpr size_t kBankBytes = 2 * kHostOneShotBytes;

// Counts of slices since the communicator was made. Only the owner writes them.
struct RingCounters {
  alignas(kFalseSharingRange) std::atomic<uint64_t> published;  // of the owner's ring
  alignas(kFalseSharingRange) std::atomic<uint64_t> consumed;   // of all the peers' rings
};

inline constexpr size_t kRingSlots = 4;
inline constexpr size_t kCellSets = 2;  // one is folded while the other is filled

struct Workspace {
  Mailbox mailboxes[kMostCallsAhead];  // by the call's number
  // For the payloads that no mailbox holds. One is filled while peers may still read the other.
  std::byte banks[2][kBankBytes + kFalseSharingRange];

  // For TwoShot, Pairwise and UnevenPairwise.
  RingCounters filled_counters;
  RingCounters folded_counters;
  alignas(kFalseSharingRange) std::atomic<bool> claims_outputs;
  alignas(kFalseSharingRange) std::atomic<bool> outputs_closed;  // only rank 0's is used
  alignas(4096) std::byte cells[kCellSets][kHostSliceBytes];

  // For Broadcast.
  RingCounters slot_counters;
  alignas(4096) std::byte slots[kRingSlots][kHostShareBytes];
};

}  // namespace weft::host
