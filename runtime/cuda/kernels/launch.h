// Enqueues kernels.
#pragma once

#include "collectives/kernel_limits.h"
#include "runtime/cuda/kernels/entry_point.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

struct LaunchOptions {
  int threads = kCudaBlockThreads;
  size_t shared_bytes = 0;
  bool early = false;  // programmatic dependent launch, for a kernel that calls await_previous_kernel()
};

template <class Arguments>
void launch(EntryPoint<Arguments> kernel, int blocks, const Arguments& arguments, cudaStream_t stream,
            LaunchOptions options = {}) {
  void* pointers[] = {const_cast<void*>(static_cast<const void*>(&arguments))};
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(blocks), dim3(options.threads),  options.shared_bytes, stream,
                                  &early,       options.early ? 1U : 0U};
  check(cudaLaunchKernelExC(&config, kernel.address, pointers), "launching a kernel");
}

// Whether a kernel of this build on the current device can start before the one ahead of it has ended.
inline bool can_launch_early(const void* kernel) {
  cudaFuncAttributes attributes{};
  int driver = 0;
  check(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  return attributes.ptxVersion >= 90 && driver >= 12030;  // earlier drivers cannot capture it
}

// A kernel gets more than 48 KiB only if it asks. The limit is the device's, so it is never lowered.
inline void allow_shared_bytes(const void* kernel, size_t bytes) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
  if (static_cast<int>(bytes) <= attributes.maxDynamicSharedSizeBytes) return;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(bytes)),
        "reserving shared memory for a domain of this size");
}

inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace weft::cuda
