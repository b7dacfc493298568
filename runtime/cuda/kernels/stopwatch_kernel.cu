#include "runtime/cuda/kernels/primitives/metering.cuh"
#include "runtime/cuda/kernels/stopwatch_kernel.h"

namespace weft::cuda {
namespace {

__global__ void stopwatch(const StopwatchArguments __grid_constant__ arguments) {
  if (arguments.metering.meter == nullptr) return store_plain(arguments.began_ns, nanoseconds());
  count_call(arguments.metering);
  add_time_since(arguments.metering, load_plain(arguments.began_ns));
}

}  // namespace

EntryPoint<StopwatchArguments> stopwatch_kernel() { return {kListed<stopwatch>}; }

}  // namespace weft::cuda
