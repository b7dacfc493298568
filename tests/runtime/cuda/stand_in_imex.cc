// Preloaded, it lets pretend hosts on a real GPU pass for the trays of an NVL72. It acts only on what libweft
// looks up, and only in a process that has set STAND_IN_IMEX:
//
//   absent    NVML shows a rack, but the driver refuses fabric handles, as it really does here
//   running   it also makes them: a handle names a socket of its process, which gives out the memory's
//   descriptor
#include <cuda.h>
#include <dlfcn.h>

#include <cstring>
#include <thread>

#include "support/error.h"
#include "support/socket/local_socket.h"

namespace weft {
namespace {

constexpr auto kFile = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr auto kFabric = static_cast<CUmemAllocationHandleType>(8);
constexpr std::chrono::milliseconds kPeriod{100};

void* real_dlsym(void* library, const char* name) {
  static const auto real = reinterpret_cast<decltype(&::dlsym)>(::dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34"));
  return real(library, name);
}

#define DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(real_dlsym(::dlopen("libcuda.so.1", RTLD_NOW), #name))

CUresult create(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp* wanted,
                unsigned long long flags) {
  CUmemAllocationProp properties = *wanted;
  properties.requestedHandleTypes = kFile;
  return DRIVER(cuMemCreate)(handle, bytes, &properties, flags);
}

CUresult export_handle(void* out, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                       unsigned long long flags) {
  if (type != kFabric) return DRIVER(cuMemExportToShareableHandle)(out, handle, type, flags);
  int file = -1;
  if (const CUresult result = DRIVER(cuMemExportToShareableHandle)(&file, handle, kFile, flags))
    return result;
  LocalListener listener;
  std::strncpy(static_cast<char*>(out), listener.name().c_str(), 63);
  std::thread([listener = std::move(listener), file] {
    for (;; wait_readable(std::array{listener.fd()}, kPeriod)) {
      if (const LocalSocket peer = listener.accept()) peer.send("memory", file);
    }
  }).detach();
  return CUDA_SUCCESS;
}

CUresult import_handle(CUmemGenericAllocationHandle* handle, void* in, CUmemAllocationHandleType type) {
  if (type != kFabric) return DRIVER(cuMemImportFromShareableHandle)(handle, in, type);
  const LocalSocket owner = LocalSocket::connect(static_cast<const char*>(in));
  Message message;
  while (owner && owner.receive(message) == LocalSocket::Result::later)
    wait_readable(std::array{owner.fd()}, kPeriod);
  if (message.file.get() < 0) return CUDA_ERROR_INVALID_HANDLE;
  return DRIVER(cuMemImportFromShareableHandle)(handle, reinterpret_cast<void*>(intptr_t{message.file.get()}),
                                                kFile);
}

// This library also holds the stand-in for NVML, whose first GPU must have the real one's address.
void* find_in_nvml(const char* name) {
  std::array<char, 20> bus_id{};
  DRIVER(cuDeviceGetPCIBusId)(bus_id.data(), bus_id.size(), 0);
  ::setenv("STAND_IN_NVML", fmt::format("tray cluster=1 first={}", bus_id.data()).c_str(), 0);
  return real_dlsym(RTLD_DEFAULT, name);
}

[[gnu::noinline]] bool find_stand_in(const void* caller, std::string_view name, void** found) {
  const char* const mode = std::getenv("STAND_IN_IMEX");
  Dl_info from{};
  if (mode == nullptr || ::dladdr(caller, &from) == 0 || std::strstr(from.dli_fname, "libweft.so") == nullptr)
    return false;
  if (name.starts_with("nvml")) return *found = find_in_nvml(name.data()), true;
  if (std::string_view(mode) != "running") return false;
  if (name == "cuMemCreate") *found = reinterpret_cast<void*>(create);
  if (name == "cuMemExportToShareableHandle") *found = reinterpret_cast<void*>(export_handle);
  if (name == "cuMemImportFromShareableHandle") *found = reinterpret_cast<void*>(import_handle);
  return *found != nullptr;
}

}  // namespace
}  // namespace weft

// The real one is a tail call, because RTLD_NEXT depends on the caller.
extern "C" [[gnu::visibility("default")]] void* dlsym(void* library, const char* name) noexcept {  // NOLINT
  thread_local void* found;
  found = nullptr;
  if (weft::find_stand_in(__builtin_return_address(0), name, &found)) return found;
  return weft::real_dlsym(library, name);
}
