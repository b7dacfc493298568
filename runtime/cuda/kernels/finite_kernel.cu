#include "collectives/finite.h"
#include "runtime/cuda/kernels/finite_kernel.h"
#include "runtime/cuda/kernels/primitives/failure.cuh"

namespace weft::cuda {
namespace {

constexpr uint64_t kLongestWaitNs = 10'000'000'000;

// Nothing follows until the host has given its verdict. Otherwise the value would spread, and any rank might
// be the first to report it.
__device__ void report(const FiniteArguments& arguments, size_t index) {
  HostWords& host = *arguments.host;
  if (load_relaxed(&host.not_finite.reason) == 0) {
    host.not_finite.index = index;
    host.not_finite.collective = arguments.collective;
    fence();
    store_relaxed(&host.not_finite.reason, static_cast<uint32_t>(StopReason::not_finite));
  }
  for (const uint64_t since = nanoseconds();
       !load_relaxed(&host.abort) && nanoseconds() - since < kLongestWaitNs;)
    __nanosleep(100'000);
  hold_stream(host);
}

__global__ void find_not_finite(const FiniteArguments __grid_constant__ arguments) {
  auto& found = block_shared<unsigned long long>();
  if (threadIdx.x == 0) found = arguments.count;
  __syncthreads();
  with_word_of(arguments.width, [&](auto word) {
    const auto* const words = reinterpret_cast<const decltype(word)*>(arguments.in);
    const size_t stride = size_t{blockDim.x} * gridDim.x;
    for (size_t index = size_t{blockDim.x} * blockIdx.x + threadIdx.x; index < arguments.count;
         index += stride) {
      if ((load_plain(words + index) & arguments.not_finite_bits) == arguments.not_finite_bits)
        atomicMin(&found, static_cast<unsigned long long>(index));
    }
  });
  __syncthreads();
  if (threadIdx.x == 0 && found < arguments.count) report(arguments, found);
}

}  // namespace

EntryPoint<FiniteArguments> finite_kernel() { return {kListed<find_not_finite>}; }

}  // namespace weft::cuda
