#include "tests/harness/device.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#ifdef WEFT_HAS_CUDA
#include "transport/memory/cuda_calls.h"
#endif

namespace weft::testing {
namespace {

constexpr const char* kNoGpu = "this needs a GPU, and a build with CUDA";

int count_gpus() {
  int gpus = 0;
#ifdef WEFT_HAS_CUDA
  if (cudaGetDeviceCount(&gpus) != cudaSuccess) return 0;
#endif
  return gpus;
}

// The test's own process must stay fit to fork ranks.
bool holds_in_child(bool (*question)()) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(question() ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace

Device::Device(Communicator& comm, weft_memory memory)
    : comm_(comm), memory_(memory), stream_(WEFT_HOST, [](void*) {}) {
#ifdef WEFT_HAS_CUDA
  if (memory == WEFT_MEMORY_HOST) return;
  const int gpu = comm.local_rank() % std::max(count_gpus(), 1);
  cuda::check(cudaSetDevice(gpu), "cudaSetDevice");
  comm.prepare(gpu);
  stream_ = cuda::make_stream();
#endif
}

std::shared_ptr<std::byte> Device::allocate(size_t bytes) const {
#ifdef WEFT_HAS_CUDA
  if (memory_ == WEFT_MEMORY_CUDA) {
    void* buffer = nullptr;
    cuda::check(cudaMalloc(&buffer, std::max<size_t>(bytes, 1)), "cudaMalloc");
    return {static_cast<std::byte*>(buffer), cudaFree};
  }
#endif
  return {new std::byte[bytes], std::default_delete<std::byte[]>()};
}

void Device::copy(void* to, const void* from, size_t bytes) const {
  if (bytes == 0) return;
#ifdef WEFT_HAS_CUDA
  if (memory_ == WEFT_MEMORY_CUDA) {
    auto* const queue = static_cast<cudaStream_t>(stream());
    cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue), "cudaMemcpyAsync");
    return cuda::check(cudaStreamSynchronize(queue), "cudaStreamSynchronize");
  }
#endif
  std::memcpy(to, from, bytes);
}

void Device::finish() const {
#ifdef WEFT_HAS_CUDA
  if (memory_ == WEFT_MEMORY_CUDA) {
    cuda::check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream())), "cudaStreamSynchronize");
    comm_.check_error();
  }
#endif
}

bool has_gpu() {
  static const bool found = holds_in_child([] { return count_gpus() > 0; });
  return found;
}

bool ucx_has_cuda() {
  return holds_in_child([] {
    std::array<char, PATH_MAX> folder{};
    void* const library = ::dlopen("libucp.so.0", RTLD_LAZY);
    return library != nullptr && ::dlinfo(library, RTLD_DI_ORIGIN, folder.data()) == 0 &&
           std::filesystem::exists(std::filesystem::path(folder.data()) / "ucx/libuct_cuda.so.0");
  });
}

void OnGpu::SetUp() {
  if (!has_gpu()) GTEST_SKIP() << kNoGpu;
}

void OnEachDevice::SetUp() {
  if (GetParam() == WEFT_MEMORY_CUDA && !has_gpu()) GTEST_SKIP() << kNoGpu;
}

}  // namespace weft::testing
