#include "transport/memory/cuda_calls.h"

#include "support/error.h"

namespace weft::cuda {

void fail_call(cudaError_t error, const char* what) {
  cudaGetLastError();  // reported now, so that no later call is blamed
  fail(error == cudaErrorMemoryAllocation ? ErrorCode::out_of_memory : ErrorCode::cuda, "{} failed: {}", what,
       cudaGetErrorString(error));
}

void fail_call(CUresult error, const char* what) {
  const char* text = nullptr;
  Driver::get().error_string(error, &text);
  fail(error == CUDA_ERROR_OUT_OF_MEMORY ? ErrorCode::out_of_memory : ErrorCode::cuda, "{} failed: {}", what,
       text ? text : "unknown error");
}

const Driver& Driver::get() {
  static const auto* const driver = new Driver;  // static destructors of the application may still free
  return *driver;
}

DeviceScope::DeviceScope(int device) {
  int current = 0;
  check(cudaGetDevice(&current), "cudaGetDevice");
  CUcontext context = nullptr;
  check(Driver::get().current_context(&context), "cuCtxGetCurrent");
  if (context != nullptr && current == device) return;
  check(cudaSetDevice(device), "cudaSetDevice");
  if (context != nullptr) previous_ = current;
}

DeviceScope::~DeviceScope() {
  if (previous_ >= 0) cudaSetDevice(previous_);
}

DeviceMemory allocate_on_device(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "cudaMalloc");
  return DeviceMemory(static_cast<std::byte*>(memory));
}

DeviceMemory copy_to_device(std::span<const std::byte> bytes) {
  DeviceMemory memory = allocate_on_device(bytes.size());
  const Stream stream = make_stream();
  check(cudaMemcpyAsync(memory.get(), bytes.data(), bytes.size(), cudaMemcpyDefault, stream.get()),
        "cudaMemcpy");
  check(cudaStreamSynchronize(stream.get()), "cudaMemcpy");
  return memory;
}

PinnedMemory allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "cudaHostAlloc");
  return PinnedMemory(static_cast<std::byte*>(memory));
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  return Stream(stream);
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreate");
  return Event(event);
}

void order_streams(cudaStream_t earlier, cudaStream_t later, cudaEvent_t event) {
  check(cudaEventRecord(event, earlier), "cudaEventRecord");
  check(cudaStreamWaitEvent(later, event, 0), "cudaStreamWaitEvent");
}

}  // namespace weft::cuda
