// A call's signature. It heads every message on a link.
#pragma once

#include "collectives/collective.h"
#include "runtime/call/channel.h"

namespace weft {

struct CallId {
  uint64_t sequence = 0;  // on its channel, from 1; a transfer's counts those between the same two ranks
  Collective collective;
  Channel channel = Channel::host_calls;

  bool operator==(const CallId&) const = default;
};
static_assert(sizeof(CallId) == 32);

}  // namespace weft
