// One send or one receive.
#pragma once

#include <cstddef>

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

}  // namespace weft
