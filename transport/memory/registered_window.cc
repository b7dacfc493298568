#include "transport/memory/registered_window.h"

#include <algorithm>

#include "support/codec.h"
#include "support/random.h"
#include "support/units.h"

namespace weft::cuda {
namespace {

struct Registration {
  enum class Way { none, ipc, virtual_memory };

  Way way;
  // One of these two, of the whole allocation that holds the buffer.
  cudaIpcMemHandle_t handle;
  PhysicalMemory::Exported exported;
  size_t offset;
  // A process cannot open its own IPC handle, so ranks that share one use the address.
  uint64_t process;
  std::byte* address;
  int device;
};

// Process ids repeat between containers.
uint64_t this_process() {
  static const uint64_t id = random_number();
  return id;
}

// False if it was not made for this kind of handle.
bool export_virtual_memory(const PhysicalMemory& memory, bool across_hosts, Registration& registration,
                           FileDescriptor& file) try {
  registration.exported = memory.export_to(across_hosts, file);
  return true;
} catch (const Failure& failure) {
  if (failure.code() != ErrorCode::cuda) throw;
  return false;
}

Message describe_buffer(int device, std::byte* buffer, size_t bytes, bool across_hosts) {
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
  const bool is_inside = bytes <= size - registration.offset;
  FileDescriptor file;
  if (const std::optional<PhysicalMemory> memory = PhysicalMemory::mapped_at(start, size)) {
    // A buffer may go on into the next mapping, as in PyTorch's expandable segments.
    if (is_inside && export_virtual_memory(*memory, across_hosts, registration, file))
      registration.way = Registration::Way::virtual_memory;
  } else if (!is_inside) {
    fail(ErrorCode::invalid_argument, "the buffer's {} reach past the end of its allocation",
         format_bytes(bytes));
  } else if (!across_hosts &&
             cudaIpcGetMemHandle(&registration.handle, reinterpret_cast<void*>(start)) == cudaSuccess) {
    registration.way = Registration::Way::ipc;
  }
  if (registration.way == Registration::Way::none && !across_hosts) {
    cudaGetLastError();
    fail(
        ErrorCode::unsupported,
        "only memory from cudaMalloc, weft_alloc or ncclMemAlloc can be registered. Collectives work on this "
        "buffer as it is, through staging");
  }
  return {encoded(registration), std::move(file)};
}

void enable_access(int owner) {
  const cudaError_t result = cudaDeviceEnablePeerAccess(owner, 0);
  cudaGetLastError();
  if (result != cudaErrorPeerAccessAlreadyEnabled) check(result, "cudaDeviceEnablePeerAccess");
}

}  // namespace

RegisteredWindow::RegisteredWindow(const Domain& domain, int device, std::byte* buffer, size_t bytes)
    : RegisteredWindow(buffer) {
  using Way = Registration::Way;
  const std::vector<Message> messages =
      domain.exchange([&] { return describe_buffer(device, buffer, bytes, domain.spans_hosts()); });
  std::vector<Registration> peers;
  size_t stride = 0;
  for (const Message& message : messages)
    stride = std::max(stride, peers.emplace_back(decoded<Registration>(message.bytes)).exported.bytes);
  if (std::ranges::count(peers, Way::none, &Registration::way) > 0) return;

  opened_.device = device;
  domain.agree([&] {
    if (stride > 0) range_.emplace(device, stride * peers.size());
    for (int rank = 0; rank < domain.size(); ++rank) {
      const Registration& peer = peers[rank];
      if (rank == domain.local_rank() || (peer.way == Way::ipc && peer.process == this_process())) {
        if (peer.device != device) enable_access(peer.device);
        parts_.push_back(peer.address);
      } else if (peer.way == Way::ipc) {
        parts_.push_back(open(peer.handle) + peer.offset);
      } else {
        const PhysicalMemory memory = PhysicalMemory::import(peer.exported, messages[rank].file);
        parts_.push_back(range_->map(rank * stride, memory) + peer.offset);
      }
    }
    copy_list_to_device();
  });
}

std::byte* RegisteredWindow::open(const cudaIpcMemHandle_t& handle) {
  void* start = nullptr;
  check(cudaIpcOpenMemHandle(&start, handle, cudaIpcMemLazyEnablePeerAccess), "opening a peer's buffer");
  return static_cast<std::byte*>(opened_.allocations.emplace_back(start));
}

RegisteredWindow::Opened::~Opened() {
  if (allocations.empty()) return;
  release_when_idle(device, [&] {
    for (void* start : allocations) cudaIpcCloseMemHandle(start);
  });
}

}  // namespace weft::cuda
