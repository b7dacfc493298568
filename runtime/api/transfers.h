// Turns the arguments of sends, receives and uneven collectives into transfers, or throws
// ErrorCode::invalid_argument.
#pragma once

#include <weft/weft.h>

#include <span>
#include <vector>

#include "runtime/call/call.h"
#include "runtime/call/transfer.h"

namespace weft {

std::vector<Transfer> read_transfers(std::span<const weft_transfer> given, int ranks);

// A buffer with a part for each rank. Without offsets, they follow each other.
struct Parts {
  const void* buffer;
  const size_t* counts;
  const size_t* offsets;
};

// It has a transfer to and from every peer, empty ones too, so that each pair compares its counts.
struct UnevenCall {
  Call call;
  std::vector<Transfer> parts;
};

UnevenCall read_all_to_all_v(const Parts& in, const Parts& out, weft_dtype dtype, int rank, int ranks);
UnevenCall read_all_gather_v(const void* in, const Parts& out, weft_dtype dtype, int rank, int ranks);

}  // namespace weft
