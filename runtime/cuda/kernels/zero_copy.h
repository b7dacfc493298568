// What a kernel needs to work in the ranks' own buffers.
#pragma once

#include "collectives/kernel_plan.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// When the stream's next kernel may start. If that is late in a long call, its blocks crowd on the SMs that
// come free first; if it is early, they keep SMs from other streams.
enum class Overlap { at_the_end, from_the_start, never };

// A rank knows only its own side. So one whose buffers are shared waits for the others' headers, and falls
// back on its kernel's usual way if theirs are not.
struct ZeroCopyArguments {
  BufferMatch buffers;
  // The lists of those buffers' windows.
  std::byte* const* in_parts;
  std::byte* const* out_parts;
  Slices slices;
  // What this rank reads of each input, and in an all-reduce writes to each output.
  size_t offset;
  size_t bytes;
  bool is_long;          // a fold then reads at L2's normal priority, which is 2 to 4% faster there
  int prefetched_bytes;  // of the input, into L2, while the peers are awaited
  Overlap overlaps;

  WEFT_HOST_DEVICE bool is_possible() const { return buffers.in_buffer != 0; }
};

// One for each rank follows the headers in a block's dynamic shared memory.
struct PeerBuffers {
  std::byte* in;
  std::byte* out;
};

inline size_t call_shared_bytes(int ranks) { return ranks * (sizeof(Header) + sizeof(PeerBuffers)); }

}  // namespace weft::cuda
