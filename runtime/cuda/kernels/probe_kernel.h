// The kernel that proves peer access, in one block.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// First each rank writes to every peer. Then it looks for what they wrote, and reads back what it wrote.
struct ProbeArguments {
  TeamView team;
  int32_t*
      unreachable;  // null for the writing; otherwise it gets the first peer for which that fails, or kNobody
};

EntryPoint<ProbeArguments> probe_kernel();

}  // namespace weft::cuda
