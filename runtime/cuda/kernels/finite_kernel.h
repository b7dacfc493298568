// The kernel that looks for a NaN or an infinity in a reduction's input, ahead of the reduction.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

struct FiniteArguments {
  HostWords* host;
  Collective collective;
  const std::byte* in;
  size_t count;
  size_t width;
  uint64_t not_finite_bits;
};

EntryPoint<FiniteArguments> finite_kernel();

}  // namespace weft::cuda
