#pragma once

#include "collectives/kernel_limits.h"
#include "transport/cuda_calls.h"

namespace weft::cuda {

struct LaunchOptions {
  int threads = kCudaBlockThreads;
  bool early = false;  // programmatic dependent launch, for a kernel that calls await_previous_kernel()
};

// For the kernels of kernels.h.
void launch(const void* kernel, int blocks, const auto& arguments, cudaStream_t stream,
            LaunchOptions options = {}) {
  void* pointers[] = {const_cast<void*>(static_cast<const void*>(&arguments))};
  cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(blocks), dim3(options.threads),  0, stream,
                                  &early,       options.early ? 1U : 0U};
  check(cudaLaunchKernelExC(&config, kernel, pointers), "launching a kernel");
}

// Whether a kernel of this build on the current device can start before the one ahead of it has ended.
inline bool can_launch_early(const void* kernel) {
  cudaFuncAttributes attributes{};
  int driver = 0;
  check(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  return attributes.ptxVersion >= 90 && driver >= 12030;  // earlier drivers cannot capture it
}

inline bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(stream, &status), "cudaStreamIsCapturing");
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace weft::cuda
