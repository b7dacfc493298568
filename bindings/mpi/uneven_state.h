// What a communicator keeps between its calls with a count for each rank.
#pragma once

#include <vector>

#include "bindings/mpi/buffer.h"

namespace weft::mpi {

// A buffer's part for each rank. Empty if the arguments are invalid.
using Parts = std::vector<Buffer>;

// A rank knows only its own parts, and to ask the others takes as long as a short call. So they ask now and
// then, about the calls of one function since, and expect more of the same.
struct Forecast {
  uint64_t calls = 0;
  uint64_t longest_part = 0;  // on this rank
  bool has_seen_device = false;

  // These two are the same on every rank.
  size_t slot_bytes = 0;  // 0 if parts are long
  bool is_on_devices = false;
};

struct UnevenState {
  Forecast all_gather, all_to_all, gather, scatter;
  // These save a short call its allocations.
  Parts send, receive;
  std::vector<std::byte> slots;
};

}  // namespace weft::mpi
