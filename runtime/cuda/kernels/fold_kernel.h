// The kernel for one step of a schedule, on this GPU's own memory. It waits for nobody.
#pragma once

#include "collectives/wire.h"
#include "runtime/cuda/kernels/entry_point.h"

namespace weft::cuda {

// Evenly spaced sources. A step has few of these, however many ranks there are.
struct SourceRun {
  const std::byte* first;
  ptrdiff_t stride;
  int count;
  bool raw;  // the factor applies
  Format format;
};

struct FoldArguments {
  std::byte* to;
  size_t count;
  double factor;
  int divisor;
  ReduceOp op;
  bool aligned;     // all buffers, to 16 bytes
  Format format;    // of the result
  float* feedback;  // only for the kernel for wire formats
  int sources;
  int run_count;
  SourceRun runs[32];
};

EntryPoint<FoldArguments> fold_kernel_for(DataType type);
EntryPoint<FoldArguments> wire_fold_kernel();

}  // namespace weft::cuda
