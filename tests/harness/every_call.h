// Makes each kind of call, and checks its result.
#pragma once

#include "tests/harness/checked_call.h"

namespace weft::testing {

inline Collective sum_of(size_t bytes) {
  return {.count = bytes / 4, .kind = CollectiveKind::all_reduce, .type = DataType::float32};
}

// Both uneven collectives, and a ring of sends. Each has empty parts, short ones, and ones of `longest`
// elements.
void check_transfers(const Device& device, size_t longest);
// Every planned collective, short and long, in ordinary and in shared buffers; then the transfers.
void check_every_call(const Device& device, size_t long_bytes,
                      bench::Floats floats = bench::Floats::cancelling);

}  // namespace weft::testing
