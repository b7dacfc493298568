// A call's signature. It heads every message on a link.
#pragma once

#include <bit>

#include "collectives/collective.h"
#include "runtime/call/channel.h"

namespace weft {

struct CallId {
  uint64_t sequence = 0;  // on its channel, from 1; a transfer's counts those between the same two ranks
  Collective collective;
  Channel channel = Channel::host_calls;
  uint32_t history = 0;  // of host calls between hosts

  bool operator==(const CallId&) const = default;
};
static_assert(sizeof(CallId) == 32);

// A checksum of a rank's signatures so far. In a short rooted call not every rank hears from every other, so
// ranks compare their histories in later calls.
inline uint32_t next_history(uint32_t history, const Collective& call) {
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  uint64_t mixed = history;
  for (const uint64_t word : std::bit_cast<std::array<uint64_t, 2>>(call)) {
    mixed = (mixed ^ word) * kOdd;
    mixed ^= mixed >> 32;
  }
  return static_cast<uint32_t>(mixed * kOdd >> 32);
}

}  // namespace weft
