// The kernel that times a call which is more than one of Weft's kernels. One thread runs it, before and
// after.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

struct StopwatchArguments {
  uint64_t* began_ns;
  Metering metering;  // only after the call
};

EntryPoint<StopwatchArguments> stopwatch_kernel();

}  // namespace weft::cuda
