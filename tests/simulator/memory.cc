// CUDA's allocators, its virtual memory management, and the handles that pass between processes. An
// allocation is a memory file, named after its GPU.
#include "tests/simulator/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "support/error.h"
#include "support/file_descriptor.h"
#include "support/units.h"
#include "tests/simulator/streams.h"

namespace weft::simulator {
namespace {

constexpr size_t kGpuBytes = 16 * kGiB;
// Of each new allocation, so that nothing can count on zeros. All of it would take too long.
constexpr size_t kSpoiledBytes = 256 * kKiB;

struct State {
  std::mutex mutex;
  uintptr_t next = 0;
  std::deque<Mapping> mappings;
  std::set<std::pair<int, int>> enabled_peers;
  std::array<std::atomic<size_t>, kMostGpus> used{};
};

void* reserve_from_system(size_t bytes, int protection) {
  void* const memory = ::mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) fail_errno("reserve the simulated GPUs' addresses");
  return memory;
}

State& state() {
  static State* const made = [] {
    const auto first =
        reinterpret_cast<uintptr_t>(reserve_from_system(2 * kAddressSpace + kGranule, PROT_NONE));
    address_space = {round_up(first, kGranule),
                     static_cast<std::atomic<Mapping*>*>(reserve_from_system(
                         kAddressSpace / kGranule * sizeof(void*), PROT_READ | PROT_WRITE))};
    return new State{.next = address_space.first};
  }();
  return *made;
}

}  // namespace

AddressSpace address_space;

struct Allocation {
  // A new one.
  Allocation(int gpu, size_t size)
      : file(create_memory_file(fmt::format("gpu {}", gpu).c_str())), owner(gpu), bytes(size), is_mine(true) {
    if (gpu != kHostMemory) state().used[gpu] += size;
    resize_memory_file(file.get(), round_up(size, kGranule));
    const std::string spoiled(std::min(size, kSpoiledBytes), '\xa5');
    if (::pwrite(file.get(), spoiled.data(), spoiled.size(), 0) < 0) fail_errno("fill simulated memory");
  }
  // Another process's.
  explicit Allocation(const std::string& path)
      : file(::open(path.c_str(), O_RDWR | O_CLOEXEC), "import simulated memory") {
    const std::string name = std::filesystem::read_symlink(path);
    owner = std::stoi(name.substr(name.find(' ')));
  }
  ~Allocation() {
    if (is_mine && owner != kHostMemory) state().used[owner] -= bytes;
  }

  FileDescriptor file;
  int owner = 0;
  size_t bytes = 0;
  bool is_mine = false;
  unsigned handle_types = 0;
};

namespace {

using Handle = std::shared_ptr<Allocation>;

// What a fabric handle and an IPC handle hold.
struct Exported {
  static Exported of(const Allocation& allocation) {
    return {::getpid(), allocation.file.get(), allocation.owner, allocation.bytes};
  }
  Handle open() const try {
    return std::make_shared<Allocation>(fmt::format("/proc/{}/fd/{}", process, file));
  } catch (const std::exception&) {
    return nullptr;  // its process has freed it, or has ended
  }

  int process;
  int file;
  int owner;
  size_t bytes;
};

// With a gap behind it.
uintptr_t reserve(size_t bytes) {
  const std::scoped_lock lock(state().mutex);
  const uintptr_t begin = std::exchange(state().next, state().next + round_up(bytes, kGranule) + kGranule);
  if (state().next - address_space.first > kAddressSpace)
    fail(ErrorCode::internal, "the simulated GPUs' addresses are used up");
  return begin;
}

void set_granules(const Mapping& range, Mapping* mapping) {
  for (uintptr_t at = range.begin; at < range.end; at += kGranule)
    address_space.granules[(at - address_space.first) / kGranule] = mapping;
}

Mapping& map(uintptr_t begin, size_t bytes, const Handle& allocation, bool is_from_malloc) {
  const uintptr_t shift = allocation->owner == kHostMemory ? 0 : kAddressSpace;
  const int sharing = Machine::get().loses_writes && !allocation->is_mine ? MAP_PRIVATE : MAP_SHARED;
  if (::mmap(reinterpret_cast<void*>(begin + shift), round_up(bytes, kGranule), PROT_READ | PROT_WRITE,
             sharing | MAP_FIXED, allocation->file.get(), 0) == MAP_FAILED)
    fail_errno("map simulated memory");
  const std::scoped_lock lock(state().mutex);
  Mapping& mapping = state().mappings.emplace_back(Mapping{begin,
                                                           begin + bytes,
                                                           shift,
                                                           allocation->owner,
                                                           is_from_malloc,
                                                           {},
                                                           allocation->is_mine ? allocation : nullptr});
  if (allocation->owner == kHostMemory) mapping.granted.set();
  for (const auto& [gpu, peer] : state().enabled_peers) {
    if (is_from_malloc && peer == allocation->owner) mapping.granted[gpu] = true;
  }
  set_granules(mapping, &mapping);
  return mapping;
}

bool unmap(const void* address) {
  Mapping* const mapping = find_mapping(address);
  if (mapping == nullptr || mapping->begin != reinterpret_cast<uintptr_t>(address)) return false;
  set_granules(*mapping, nullptr);
  std::ignore = ::mmap(reinterpret_cast<void*>(mapping->begin + mapping->shift),
                       round_up(mapping->end - mapping->begin, kGranule), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  mapping->allocation.reset();
  return true;
}

bool fits(int gpu, size_t bytes) {
  return bytes <= kGpuBytes - (gpu == kHostMemory ? 0 : state().used[gpu].load());
}

cudaError_t allocate(void** memory, size_t bytes, int owner) {
  if (const cudaError_t error = check_outside_captures()) return error;
  if (bytes == 0) return *memory = nullptr, cudaSuccess;
  if (!fits(owner, bytes)) return refuse(cudaErrorMemoryAllocation);
  Mapping& mapping = map(reserve(bytes), bytes, std::make_shared<Allocation>(owner, bytes), true);
  mapping.granted[current_gpu()] = true;
  *memory = reinterpret_cast<void*>(mapping.begin);
  return cudaSuccess;
}

Handle& handle_at(CUmemGenericAllocationHandle handle) { return *reinterpret_cast<Handle*>(handle); }

CUresult give_handle(CUmemGenericAllocationHandle* handle, Handle allocation) {
  *handle = reinterpret_cast<CUmemGenericAllocationHandle>(new Handle(std::move(allocation)));
  return CUDA_SUCCESS;
}

}  // namespace

std::byte* locate(const void* address, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  if (address_space.granules == nullptr || begin - address_space.first >= kAddressSpace)
    return reinterpret_cast<std::byte*>(begin);
  const Mapping* const mapping = find_mapping(address);
  if (mapping == nullptr || mapping->granted.none()) return nullptr;
  // A range may go on into a mapping that adjoins.
  if (begin + bytes > mapping->end &&
      !locate(reinterpret_cast<void*>(mapping->end), begin + bytes - mapping->end))
    return nullptr;
  return reinterpret_cast<std::byte*>(begin + mapping->shift);
}

}  // namespace weft::simulator

using namespace weft;
using namespace weft::simulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

cudaError_t cudaMalloc(void** memory, size_t bytes) { return allocate(memory, bytes, current_gpu()); }
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return allocate(memory, bytes, kHostMemory);
}

cudaError_t cudaFree(void* memory) {
  if (memory == nullptr) return cudaSuccess;
  if (const cudaError_t error = check_outside_captures()) return error;
  const Mapping* const mapping = find_mapping(memory);
  await_gpu(mapping != nullptr && mapping->owner != kHostMemory ? mapping->owner : current_gpu());
  return refuse(unmap(memory) ? cudaSuccess : cudaErrorInvalidValue);
}
cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = (*total = kGpuBytes) - state().used[current_gpu()];
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const Mapping* const mapping = find_mapping(address);
  *attributes = {.type = cudaMemoryTypeUnregistered};
  if (mapping == nullptr) return cudaSuccess;
  attributes->type = mapping->owner == kHostMemory ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  attributes->device = Machine::get().device_of(mapping->owner);
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int device, unsigned /*flags*/) {
  const int peer = Machine::get().devices.at(device);
  if (!Machine::get().can_reach(current_gpu(), peer)) return refuse(cudaErrorPeerAccessUnsupported);
  const std::scoped_lock lock(state().mutex);
  if (!state().enabled_peers.emplace(current_gpu(), peer).second)
    return refuse(cudaErrorPeerAccessAlreadyEnabled);
  for (Mapping& mapping : state().mappings) {
    if (mapping.is_from_malloc && mapping.owner == peer) mapping.granted[current_gpu()] = true;
  }
  return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* memory) {
  const Mapping* const mapping = find_mapping(memory);
  if (mapping == nullptr || !mapping->is_from_malloc || !mapping->allocation)
    return refuse(cudaErrorInvalidValue);
  const Exported exported = Exported::of(*mapping->allocation);
  std::memcpy(handle, &exported, sizeof exported);
  return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void** memory, cudaIpcMemHandle_t handle, unsigned /*flags*/) {
  const Machine& machine = Machine::get();
  Exported exported{};
  std::memcpy(&exported, &handle, sizeof exported);
  const Handle allocation = exported.open();
  if (!allocation || exported.process == ::getpid() || machine.host_of(exported.owner) != machine.host)
    return refuse(cudaErrorInvalidResourceHandle);
  if (!machine.can_reach(current_gpu(), exported.owner)) return refuse(cudaErrorPeerAccessUnsupported);
  Mapping& mapping = map(reserve(exported.bytes), exported.bytes, allocation, true);
  mapping.granted[current_gpu()] = true;
  *memory = reinterpret_cast<void*>(mapping.begin);
  return cudaSuccess;
}

cudaError_t cudaIpcCloseMemHandle(void* memory) {
  return refuse(unmap(memory) ? cudaSuccess : cudaErrorInvalidValue);
}

CUresult cuMemGetAddressRange(CUdeviceptr* begin, size_t* bytes, CUdeviceptr address) {
  const Mapping* const mapping = find_mapping(reinterpret_cast<void*>(address));
  if (mapping == nullptr) return CUDA_ERROR_NOT_FOUND;
  *bytes = mapping->end - (*begin = mapping->begin);
  return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t* granule, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return *granule = kGranule, CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes,
                     const CUmemAllocationProp* properties, unsigned long long) {
  const int gpu = Machine::get().devices.at(properties->location.id);
  if ((properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) != 0 &&
      Machine::get().hosts_per_domain == 0)
    return CUDA_ERROR_NOT_PERMITTED;  // as without IMEX
  if (!fits(gpu, bytes)) return CUDA_ERROR_OUT_OF_MEMORY;
  if (bytes == 0 || bytes % kGranule != 0) return CUDA_ERROR_INVALID_VALUE;
  const auto allocation = std::make_shared<Allocation>(gpu, bytes);
  allocation->handle_types = properties->requestedHandleTypes;
  return give_handle(handle, allocation);
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  const Mapping* const mapping = find_mapping(address);
  if (mapping == nullptr || mapping->is_from_malloc || !mapping->allocation) return CUDA_ERROR_INVALID_VALUE;
  return give_handle(handle, mapping->allocation);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return delete &handle_at(handle), CUDA_SUCCESS; }

CUresult cuMemExportToShareableHandle(void* out, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long) {
  const Allocation& allocation = *handle_at(handle);
  if ((allocation.handle_types & type) == 0) return CUDA_ERROR_INVALID_VALUE;
  if (type == CU_MEM_HANDLE_TYPE_FABRIC) {
    const Exported exported = Exported::of(allocation);
    std::memcpy(out, &exported, sizeof exported);
  } else {
    *static_cast<int*>(out) = ::fcntl(allocation.file.get(), F_DUPFD_CLOEXEC, 0);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* in,
                                        CUmemAllocationHandleType type) {
  const Machine& machine = Machine::get();
  Exported exported{::getpid(), static_cast<int>(reinterpret_cast<intptr_t>(in))};
  if (type == CU_MEM_HANDLE_TYPE_FABRIC) std::memcpy(&exported, in, sizeof exported);
  const Handle allocation = exported.open();
  if (!allocation) return CUDA_ERROR_INVALID_HANDLE;
  const bool is_valid_here = type == CU_MEM_HANDLE_TYPE_FABRIC
                                 ? machine.is_in_my_domain(allocation->owner)
                                 : machine.host_of(allocation->owner) == machine.host;
  return is_valid_here ? give_handle(handle, allocation) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuMemAddressReserve(CUdeviceptr* begin, size_t bytes, size_t, CUdeviceptr, unsigned long long) {
  return *begin = reserve(bytes), CUDA_SUCCESS;
}
CUresult cuMemAddressFree(CUdeviceptr, size_t) { return CUDA_SUCCESS; }

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  if (address % kGranule != 0 || find_mapping(reinterpret_cast<void*>(address)) != nullptr)
    return CUDA_ERROR_INVALID_VALUE;
  return map(address, bytes, handle_at(handle), false), CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t) {
  return unmap(reinterpret_cast<void*>(address)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t, const CUmemAccessDesc* grants, size_t count) {
  Mapping* const mapping = find_mapping(reinterpret_cast<void*>(address));
  if (mapping == nullptr) return CUDA_ERROR_INVALID_VALUE;
  for (const CUmemAccessDesc& grant : std::span(grants, count)) {
    const int gpu = Machine::get().devices.at(grant.location.id);
    if (!Machine::get().can_reach(gpu, mapping->owner)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    mapping->granted[gpu] = true;
  }
  return CUDA_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
