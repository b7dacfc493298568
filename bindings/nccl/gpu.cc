#include "bindings/nccl/gpu.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "bindings/nccl/errors.h"

namespace weft::nccl_front {
namespace {

void check(cudaError_t error, const char* what) {
  if (error != cudaSuccess)
    throw Error(Result::cuda_error, std::string(what) + " failed: " + cudaGetErrorString(error));
}

cudaStream_t cuda_stream(Stream stream) { return static_cast<cudaStream_t>(stream); }

// The CUDA runtime has loaded the driver by now. Linking it would tie the preload to machines that have one.
template <class Function, class... Arguments>
bool call_driver(const char* name, Arguments... arguments) {
  static void* const driver = ::dlopen("libcuda.so.1", RTLD_NOW);
  auto* const function = reinterpret_cast<Function*>(driver ? ::dlsym(driver, name) : nullptr);
  return function != nullptr && function(arguments...) == CUDA_SUCCESS;
}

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
  enter();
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

bool Gpu::open_to_peers(void* allocation) {
  int owner = 0;
  int devices = 0;
  CUdeviceptr start = 0;
  size_t bytes = 0;
  check(cudaGetDevice(&owner), "cudaGetDevice");
  check(cudaGetDeviceCount(&devices), "cudaGetDeviceCount");
  if (!call_driver<decltype(cuMemGetAddressRange_v2)>("cuMemGetAddressRange_v2", &start, &bytes,
                                                      reinterpret_cast<CUdeviceptr>(allocation)))
    return false;
  for (int device = 0; device < devices; ++device) {
    int reaches = device == owner;
    if (!reaches) check(cudaDeviceCanAccessPeer(&reaches, device, owner), "cudaDeviceCanAccessPeer");
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (reaches && !call_driver<decltype(cuMemSetAccess)>("cuMemSetAccess", start, bytes, &access, 1))
      return false;
  }
  return true;
}

void Gpu::enter() const {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check(cudaSetDevice(device_), "cudaSetDevice");
  check(cudaThreadExchangeStreamCaptureMode(&mode), "cudaThreadExchangeStreamCaptureMode");
}

bool Gpu::has_multicast() const {
  constexpr auto kMulticast = static_cast<CUdevice_attribute>(132);  // headers before CUDA 12.1 lack its name
  int has = 0;
  return call_driver<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute", &has, kMulticast, device_) &&
         has;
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
