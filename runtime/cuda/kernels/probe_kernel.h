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

inline constexpr int kProbeVectors = 64;  // for each pair: several cache lines
// It uses the start of the staging, which must be clear.
inline size_t probe_bytes(int ranks) { return size_t{16} * kProbeVectors * ranks; }

EntryPoint<ProbeArguments> probe_kernel();

}  // namespace weft::cuda
