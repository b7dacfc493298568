// The machine's shape, and CUDA's questions about it.
#include "tests/simulator/machine.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <sstream>
#include <utility>

#include "support/error.h"
#include "support/file_descriptor.h"

namespace weft::simulator {
namespace {

thread_local int current_device = -1;  // until the thread has used CUDA
thread_local cudaError_t last_error = cudaSuccess;

int setting(const char* key, int otherwise) {
  const char* const words = std::getenv("SIMULATED_GPUS");
  const char* const found = words != nullptr ? std::strstr(words, key) : nullptr;
  return found != nullptr ? static_cast<int>(std::strtol(found + std::strlen(key), nullptr, 10)) : otherwise;
}

LinkBytes* map_counts() {
  constexpr const char* kVariable = "SIMULATED_GPU_COUNTS";
  constexpr size_t kBytes = sizeof(LinkBytes) * kMostGpus * kMostGpus;
  const char* const inherited = std::getenv(kVariable);
  int file = inherited != nullptr ? ::open(inherited, O_RDWR | O_CLOEXEC) : -1;
  if (file < 0) {
    file = ::memfd_create("link-bytes", MFD_CLOEXEC);
    resize_memory_file(file, kBytes);
    ::setenv(kVariable, fmt::format("/proc/{}/fd/{}", ::getpid(), file).c_str(), 1);
  }
  return static_cast<LinkBytes*>(::mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
}

LinkBytes* const counts = map_counts();

bool is_device(int device) { return device >= 0 && device < std::ssize(Machine::get().devices); }

}  // namespace

const Machine& Machine::get() {
  static const Machine* const machine = [] {
    const char* const host = std::getenv("WEFT_HOST_ID");
    auto* const made = new Machine{
        setting("gpus=", 8),
        setting("domain=", 1),
        setting("peers=", 1) != 0,
        setting("sms=", 8),
        setting("lossy=", 0) != 0,
        setting("stall=", 0),
        setting("clock=", 1000),
        static_cast<unsigned>(setting("seed=", 1)),
        host != nullptr ? static_cast<int>(std::strtol(host + std::strcspn(host, "0123456789"), nullptr, 10))
                        : 0};
    const int first = made->host * made->gpus_per_host;
    if (first + made->gpus_per_host > kMostGpus) return made;
    const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
    for (int gpu = 0; visible == nullptr && gpu < made->gpus_per_host; ++gpu)
      made->devices.push_back(first + gpu);
    std::istringstream list(visible != nullptr ? visible : "");
    for (int gpu = 0; list >> gpu && gpu >= 0 && gpu < made->gpus_per_host; list.ignore())
      made->devices.push_back(first + gpu);
    return made;
  }();
  return *machine;
}

bool Machine::is_in_my_domain(int gpu) const {
  return hosts_per_domain > 0 && host_of(gpu) / hosts_per_domain == host / hosts_per_domain;
}

int Machine::device_of(int gpu) const {
  const auto found = std::ranges::find(devices, gpu);
  return found == devices.end() ? -1 : static_cast<int>(found - devices.begin());
}

bool Machine::can_reach(int gpu, int owner) const {
  return gpu == owner ||
         (has_peer_access && (host_of(owner) == host ? device_of(owner) >= 0 : is_in_my_domain(owner)));
}

int current_gpu() { return Machine::get().devices.at(current_device = std::max(current_device, 0)); }

LinkBytes* links_of(int gpu) { return counts + gpu * kMostGpus; }

cudaError_t refuse(cudaError_t error) { return error == cudaSuccess ? error : last_error = error; }

}  // namespace weft::simulator

using namespace weft::simulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorInvalidResourceHandle: return "invalid resource handle";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorNotPermitted: return "operation not permitted";
    case cudaErrorPeerAccessUnsupported: return "peer access is not supported between these two devices";
    default: break;
  }
  thread_local std::string text;
  return (text = fmt::format("CUDA error {}", static_cast<int>(error))).c_str();
}

// The two lists of errors have the same numbers.
CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = cudaGetErrorString(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(intptr_t{current_device + 1});
  return CUDA_SUCCESS;
}

cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = std::max(current_device, 0), cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(Machine::get().devices.size());
  return refuse(*count > 0 ? cudaSuccess : cudaErrorNoDevice);
}

cudaError_t cudaSetDevice(int device) {
  if (!is_device(device)) return refuse(cudaErrorInvalidDevice);
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  *can = device != peer && Machine::get().has_peer_access;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (!is_device(device)) return refuse(cudaErrorInvalidDevice);
  *properties = {.name = "Simulated GPU", .major = 9, .multiProcessorCount = Machine::get().multiprocessors};
  properties->memoryBusWidth = 5120;
  properties->l2CacheSize = 1 << 20;
  std::memcpy(properties->uuid.bytes, &Machine::get().devices[device], sizeof(int));
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = attribute == cudaDevAttrMemoryClockRate ? 2'619'000 : 0;
  return cudaSuccess;
}

// As a real one does, it claims fabric handles also where none can be made.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute /*supported*/, CUdevice /*device*/) {
  return *value = 1, CUDA_SUCCESS;
}

// The first eight are those of the stand-in for NVML.
cudaError_t cudaDeviceGetPCIBusId(char* text, int bytes, int device) {
  const int gpu = Machine::get().devices.at(device) % Machine::get().gpus_per_host;
  std::snprintf(text, bytes, "%04X:%02X:00.0", gpu / 8, 0x13 + gpu % 8 / 2 * 0x10 + gpu % 2);
  return cudaSuccess;
}

cudaError_t cudaDeviceFlushGPUDirectRDMAWrites(cudaFlushGPUDirectRDMAWritesTarget,
                                               cudaFlushGPUDirectRDMAWritesScope) {
  return cudaSuccess;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
