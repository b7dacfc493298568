#include "transport/memory/registered_window.h"

#include "support/random.h"
#include "support/units.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {
namespace {

struct Registration {
  cudaIpcMemHandle_t handle;  // of the whole allocation that holds the buffer
  size_t offset;
  // A process cannot open its own handle, so ranks that share one use the address.
  uint64_t process;
  std::byte* address;
  int device;
};

// Process ids repeat between containers.
uint64_t this_process() {
  static const uint64_t id = random_number();
  return id;
}

Registration describe_buffer(int device, std::byte* buffer, size_t bytes) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, buffer), "cudaPointerGetAttributes");
  if (attributes.type != cudaMemoryTypeDevice || attributes.device != device) {
    fail(ErrorCode::invalid_argument, "{} is not memory of CUDA device {}. For host memory, use weft_alloc",
         static_cast<void*>(buffer), device);
  }
  const auto address = reinterpret_cast<CUdeviceptr>(buffer);
  CUdeviceptr start = 0;
  size_t size = 0;
  check(Driver::get().address_range(&start, &size, address), "cuMemGetAddressRange");
  Registration registration{
      .offset = address - start, .process = this_process(), .address = buffer, .device = device};
  if (cudaIpcGetMemHandle(&registration.handle, reinterpret_cast<void*>(start)) != cudaSuccess) {
    cudaGetLastError();
    fail(ErrorCode::unsupported,
         "only memory from cudaMalloc can be registered. Collectives work on this buffer as it is, through "
         "staging");
  }
  if (bytes > size - registration.offset) {
    fail(ErrorCode::invalid_argument, "the buffer's {} reach past the end of its allocation",
         format_bytes(bytes));
  }
  return registration;
}

void enable_access(int owner) {
  const cudaError_t result = cudaDeviceEnablePeerAccess(owner, 0);
  cudaGetLastError();
  if (result != cudaErrorPeerAccessAlreadyEnabled) check(result, "cudaDeviceEnablePeerAccess");
}

}  // namespace

RegisteredWindow::RegisteredWindow(const Domain& domain, int device, std::byte* buffer, size_t bytes) {
  const std::vector<Message> messages =
      domain.exchange([&] { return Message{encoded(describe_buffer(device, buffer, bytes))}; });
  opened_.device = device;
  domain.agree([&] {
    for (const Message& message : messages) {
      const auto peer = decoded<Registration>(message.bytes);
      if (peer.process == this_process()) {
        if (peer.device != device) enable_access(peer.device);
        parts_.push_back(peer.address);
        continue;
      }
      void* start = nullptr;
      check(cudaIpcOpenMemHandle(&start, peer.handle, cudaIpcMemLazyEnablePeerAccess),
            "opening a peer's buffer");
      opened_.allocations.push_back(start);
      parts_.push_back(static_cast<std::byte*>(start) + peer.offset);
    }
    copy_list_to_device();
  });
}

RegisteredWindow::Opened::~Opened() {
  release_when_idle(device, [&] {
    for (void* start : allocations) cudaIpcCloseMemHandle(start);
  });
}

}  // namespace weft::cuda
