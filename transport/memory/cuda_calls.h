// CUDA's errors as exceptions, and owners for its handles.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <span>
#include <type_traits>

#include "support/shared_library.h"

namespace weft::cuda {

[[noreturn]] void fail_call(cudaError_t error, const char* what);
[[noreturn]] void fail_call(CUresult error, const char* what);

template <class Result>
void check(Result result, const char* what) {
  if (static_cast<int>(result) != 0) fail_call(result, what);
}

// The driver's functions that the runtime has no twins of. Linking them would make the driver a requirement.
struct Driver {
  static const Driver& get();

  SharedLibrary library{"libcuda.so.1"};
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the member
#define WEFT_DRIVER_FUNCTION(member, name) decltype(&::name) member = WEFT_REQUIRE_SYMBOL(library, name)
  WEFT_DRIVER_FUNCTION(error_string, cuGetErrorString);
  WEFT_DRIVER_FUNCTION(current_context, cuCtxGetCurrent);
  WEFT_DRIVER_FUNCTION(attribute, cuDeviceGetAttribute);
  WEFT_DRIVER_FUNCTION(granularity, cuMemGetAllocationGranularity);
  WEFT_DRIVER_FUNCTION(create, cuMemCreate);
  WEFT_DRIVER_FUNCTION(retain, cuMemRetainAllocationHandle);
  WEFT_DRIVER_FUNCTION(release, cuMemRelease);
  WEFT_DRIVER_FUNCTION(export_handle, cuMemExportToShareableHandle);
  WEFT_DRIVER_FUNCTION(import_handle, cuMemImportFromShareableHandle);
  WEFT_DRIVER_FUNCTION(reserve_addresses, cuMemAddressReserve);
  WEFT_DRIVER_FUNCTION(free_addresses, cuMemAddressFree);
  WEFT_DRIVER_FUNCTION(map, cuMemMap);
  WEFT_DRIVER_FUNCTION(unmap, cuMemUnmap);
  WEFT_DRIVER_FUNCTION(set_access, cuMemSetAccess);
  WEFT_DRIVER_FUNCTION(address_range, cuMemGetAddressRange);
#undef WEFT_DRIVER_FUNCTION
};

// Makes a device current, and then gives the caller's back. If the thread has not used CUDA yet, the device
// stays current: going "back" to device 0 would create a context there.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int previous_ = -1;  // -1 if it was current already
};

// Without it, this thread's queries and allocations spoil any capture that is under way, on whichever thread.
class OutsideCaptures {
 public:
  OutsideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  OutsideCaptures(const OutsideCaptures&) = delete;
  OutsideCaptures& operator=(const OutsideCaptures&) = delete;
  ~OutsideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

// For destructors: waits until no kernel can touch memory that is about to go, as cudaFree does, and runs
// `release` with the device current. After a fatal CUDA error there is nothing left to wait for.
template <class Release>
void release_when_idle(int device, const Release& release) noexcept {
  try {
    const DeviceScope scope(device);
    cudaDeviceSynchronize();
    release();
  } catch (...) {  // NOLINT(bugprone-empty-catch): CUDA has shut down, and has taken the memory with it
  }
}

template <auto Destroy>
struct Destroyer {
  void operator()(auto* handle) const { Destroy(handle); }
};
using Stream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Destroyer<cudaStreamDestroy>>;
using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Destroyer<cudaEventDestroy>>;
using DeviceMemory = std::unique_ptr<std::byte, Destroyer<cudaFree>>;
using PinnedMemory = std::unique_ptr<std::byte, Destroyer<cudaFreeHost>>;

DeviceMemory allocate_on_device(size_t bytes);
// Complete on return.
DeviceMemory copy_to_device(std::span<const std::byte> bytes);
// Kernels can use it at the same address.
PinnedMemory allocate_pinned(size_t bytes);

// It does not synchronise with the default stream.
Stream make_stream();
Event make_event(unsigned flags = cudaEventDisableTiming);
// Makes `later` wait for what is in `earlier` now.
void order_streams(cudaStream_t earlier, cudaStream_t later, cudaEvent_t event);

}  // namespace weft::cuda
