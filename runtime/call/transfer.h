// One send or one receive.
#pragma once

#include <cstddef>
#include <span>

#include "collectives/collective.h"

namespace weft {

struct Transfer {
  Collective collective;  // with the peer as its root
  std::byte* buffer = nullptr;

  int peer() const { return collective.root; }
  bool sends() const { return collective.kind == CollectiveKind::send; }
  size_t bytes() const { return collective.bytes(); }
  // Transfers with one key match in the order in which they were started.
  int key() const { return 2 * peer() + sends(); }
};

// Of an uneven collective, as of the longer buffer of an even one.
inline size_t bytes_moved(const Collective& collective, std::span<const Transfer> parts) {
  if (collective.kind == CollectiveKind::all_gather_v) return collective.bytes();
  size_t sent = 0;
  for (const Transfer& part : parts) sent += part.sends() ? part.bytes() : 0;
  return sent;
}

}  // namespace weft
