// One rank's side of a collective. A broadcast's buffer is both `in` and `out`.
#pragma once

#include <cstddef>
#include <cstdint>

#include "collectives/collective.h"
#include "collectives/host_device.h"

namespace weft {

struct Call {
  Collective collective;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  double factor = 1;          // of a scaled sum
  float* feedback = nullptr;  // for each element of the input, what a wire format has rounded away
};

// Peers can skip the staging copies if every rank's call uses the same shared buffers. A rank knows only its
// own side, so each says which it uses in the call's first exchange.
struct BufferMatch {
  uint32_t in_buffer = 0;  // 0: this rank needs staging
  uint32_t out_buffer = 0;
  uint64_t in_offset = 0;
  uint64_t out_offset = 0;
  uint64_t staged_slices = 0;  // already published when this was sent

  WEFT_HOST_DEVICE bool agrees_with(const BufferMatch& other) const {
    return in_buffer != 0 && in_buffer == other.in_buffer && out_buffer == other.out_buffer;
  }
};

// Where a pointer lies in a buffer that the whole team maps.
struct BufferPlacement {
  uint32_t buffer = 0;  // its number, equal on every rank; 0 for private memory
  uint64_t offset = 0;
  std::byte* const* bases = nullptr;  // each rank's part of it; for GPU memory, the list is on the GPU
};

struct CallPlacement {
  BufferPlacement in;
  BufferPlacement out;

  BufferMatch match(CollectiveKind kind) const {
    if (kind == CollectiveKind::reduce) return {};  // its owners have no output to fold into
    // Only in an all-reduce do peers write to a rank's output.
    if (kind != CollectiveKind::all_reduce) return {.in_buffer = in.buffer, .in_offset = in.offset};
    return out.buffer == 0 ? BufferMatch{} : BufferMatch{in.buffer, out.buffer, in.offset, out.offset};
  }
};

}  // namespace weft
