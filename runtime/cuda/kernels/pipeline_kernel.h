// The kernel for large calls.
#pragma once

#include "collectives/slicing.h"
#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

struct PipelineArguments {
  TeamView team;
  Call call;
  BufferMatch buffers;
  Slicing staged;
  Slicing zero_copy;  // if all ranks' buffers agree
  bool is_long;       // a zero-copy fold then reads at L2's normal priority, which is 2 to 4% faster there
  // The lists of those buffers' windows.
  std::byte* const* in_parts;
  std::byte* const* out_parts;
};

size_t pipeline_shared_bytes(int ranks);
EntryPoint<PipelineArguments> pipeline_kernel_for(DataType type);

}  // namespace weft::cuda
