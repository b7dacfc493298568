#include "runtime/cuda/devices.h"

#include "runtime/cuda/executor.h"
#include "transport/memory/cuda_calls.h"
#include "transport/memory/device_window.h"

namespace weft::cuda {
namespace {

int count_devices() {
  int devices = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&devices); error != cudaSuccess) {
    fail(ErrorCode::unsupported,
         "no usable GPU or driver here ({}). For host memory, pass WEFT_HOST as the stream: null is a CUDA "
         "stream",
         cudaGetErrorString(error));
  }
  return devices;
}

int current_device() {
  count_devices();
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

}  // namespace

void check_exists(int device) {
  if (const int devices = count_devices(); device < 0 || device >= devices)
    fail(ErrorCode::invalid_argument, "there is no CUDA device {}; this process sees {}", device, devices);
}

void check_reachable(const void* address, int device) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, address), "cudaPointerGetAttributes");
  if (attributes.type == cudaMemoryTypeDevice && attributes.device != device) {
    fail(ErrorCode::invalid_argument,
         "{} is on CUDA device {}, but the communicator is prepared for device {}", address,
         attributes.device, device);
  }
  if (attributes.type != cudaMemoryTypeUnregistered) return;
  int reads_pageable = 0;  // Grace does, and so does a driver with HMM
  check(cudaDeviceGetAttribute(&reads_pageable, cudaDevAttrPageableMemoryAccess, device),
        "cudaDeviceGetAttribute");
  if (reads_pageable) return;
  fail(ErrorCode::invalid_argument,
       "{} is not GPU memory. For host memory, pass WEFT_HOST as the stream: null is a CUDA stream", address);
}

}  // namespace weft::cuda

namespace weft {

std::shared_ptr<Window> allocate_cuda_memory(size_t bytes) {
  const int device = cuda::current_device();
  const cuda::DeviceScope scope(device);
  return std::make_shared<cuda::DeviceWindow>(device, bytes);
}

int cuda_device_to_prepare(void* stream) {
  const int device = cuda::current_device();
  cudaStreamCaptureStatus status{};
  const cudaError_t asked = cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status);
  if (asked == cudaErrorStreamCaptureImplicit || status != cudaStreamCaptureStatusNone) {
    fail(ErrorCode::invalid_argument,
         "a communicator cannot be prepared during a graph capture: call weft_prepare before it");
  }
  cuda::check(asked, "cudaStreamIsCapturing");
  return device;
}

}  // namespace weft
