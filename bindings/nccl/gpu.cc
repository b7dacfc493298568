#include "bindings/nccl/gpu.h"

#include <cuda_runtime_api.h>

#include "bindings/nccl/errors.h"

namespace weft::nccl_front {
namespace {

void check(cudaError_t error, const char* what) {
  if (error != cudaSuccess)
    throw Error(Result::cuda_error, std::string(what) + " failed: " + cudaGetErrorString(error));
}

cudaStream_t cuda_stream(Stream stream) { return static_cast<cudaStream_t>(stream); }

// The null stream is that of the current device.
class OnDevice {
 public:
  explicit OnDevice(int device) : device_(device) {
    check(cudaGetDevice(&previous_), "cudaGetDevice");
    if (previous_ != device_) check(cudaSetDevice(device_), "cudaSetDevice");
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (previous_ != device_) cudaSetDevice(previous_);
  }

 private:
  int device_;
  int previous_ = 0;
};

}  // namespace

Gpu::Gpu(int device, size_t scratch_bytes) : device_(device) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaSetDevice(device), "cudaSetDevice");
  check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
  cudaStream_t stream = nullptr;
  cudaEvent_t event = nullptr;
  void* scratch = nullptr;
  check(cudaHostAlloc(&scratch, scratch_bytes, cudaHostAllocMapped), "cudaHostAlloc");
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
  scratch_ = static_cast<std::byte*>(scratch);
  stream_ = stream;
  event_ = event;
}

Gpu::~Gpu() {
  try {
    const OnDevice scope(device_);
    cudaEventDestroy(static_cast<cudaEvent_t>(event_));
    cudaStreamDestroy(cuda_stream(stream_));
    cudaFreeHost(scratch_);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): CUDA has shut down, and has taken them with it
  }
}

bool Gpu::own_stream_is_idle() const {
  const cudaError_t state = cudaStreamQuery(cuda_stream(stream_));
  if (state != cudaErrorNotReady) check(state, "cudaStreamQuery");
  return state == cudaSuccess;
}

void Gpu::copy(void* to, const void* from, size_t bytes, Stream stream) const {
  const OnDevice scope(device_);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cuda_stream(stream)), "cudaMemcpyAsync");
}

void Gpu::record(Event event, Stream stream) const {
  const OnDevice scope(device_);
  check(cudaEventRecord(static_cast<cudaEvent_t>(event), cuda_stream(stream)), "cudaEventRecord");
}

void Gpu::join(std::span<const Stream> streams) const {
  if (streams.size() < 2) return;
  const OnDevice scope(device_);
  const auto order = [event = static_cast<cudaEvent_t>(event_)](Stream earlier, Stream later) {
    check(cudaEventRecord(event, cuda_stream(earlier)), "cudaEventRecord");
    check(cudaStreamWaitEvent(cuda_stream(later), event, 0), "cudaStreamWaitEvent");
  };
  for (const Stream other : streams.subspan(1)) order(other, streams.front());
  for (const Stream other : streams.subspan(1)) order(streams.front(), other);
}

}  // namespace weft::nccl_front
