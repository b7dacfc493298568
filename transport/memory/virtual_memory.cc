#include "transport/memory/virtual_memory.h"

#include <algorithm>

#include "support/error.h"
#include "support/units.h"

namespace weft::cuda {
namespace {

constexpr auto kFile = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
constexpr auto kFabric = static_cast<CUmemAllocationHandleType>(8);  // headers before CUDA 12.3 lack its name

bool has(CUdevice_attribute attribute, int device) {
  int value = 0;
  Driver::get().attribute(&value, attribute, device);
  return value != 0;
}

}  // namespace

bool PhysicalMemory::can_export(int device) {
  return has(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, device);
}

// A GPU reports fabric handles as supported also where IMEX is missing, so only an attempt tells.
PhysicalMemory PhysicalMemory::create(int device, size_t bytes, bool across_hosts) {
  const Driver& driver = Driver::get();
  CUmemAllocationProp properties{
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = can_export(device) ? kFile : CU_MEM_HANDLE_TYPE_NONE,
      .location = {CU_MEM_LOCATION_TYPE_DEVICE, device},
      .allocFlags = {.gpuDirectRDMACapable =
                         has(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, device)}};
  size_t granule = 0;
  check(driver.granularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
        "cuMemGetAllocationGranularity");
  // A size too large to round is left for CUDA to refuse.
  const size_t rounded = std::max(round_up(std::max<size_t>(bytes, 1), granule), bytes);

  CUmemAllocationProp with_fabric = properties;
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): they are flags
  with_fabric.requestedHandleTypes = static_cast<CUmemAllocationHandleType>(kFile | kFabric);
  CUmemGenericAllocationHandle handle = 0;
  CUresult result = driver.create(&handle, rounded, &with_fabric, 0);
  if (result != CUDA_SUCCESS && !across_hosts) result = driver.create(&handle, rounded, &properties, 0);
  check(result, fmt::format("allocating {} of GPU memory{}", format_bytes(rounded),
                            across_hosts ? " with a fabric handle" : "")
                    .c_str());
  return {handle, rounded};
}

std::optional<PhysicalMemory> PhysicalMemory::mapped_at(CUdeviceptr start, size_t bytes) {
  CUmemGenericAllocationHandle handle = 0;
  if (Driver::get().retain(&handle, reinterpret_cast<void*>(start)) != CUDA_SUCCESS) return std::nullopt;
  return PhysicalMemory(handle, bytes);
}

PhysicalMemory PhysicalMemory::import(Exported exported, const FileDescriptor& file) {
  CUmemGenericAllocationHandle handle = 0;
  if (file.get() >= 0) {
    check(Driver::get().import_handle(&handle, reinterpret_cast<void*>(intptr_t{file.get()}), kFile),
          "importing a peer's GPU memory");
  } else {
    check(Driver::get().import_handle(&handle, exported.fabric_handle.data(), kFabric),
          "importing a peer's fabric handle");
  }
  return {handle, exported.bytes};
}

PhysicalMemory::~PhysicalMemory() {
  if (handle_ != 0) Driver::get().release(handle_);
}

PhysicalMemory::Exported PhysicalMemory::export_to(bool across_hosts, FileDescriptor& file) const {
  Exported exported{bytes_};
  if (across_hosts) {
    check(Driver::get().export_handle(exported.fabric_handle.data(), handle_, kFabric, 0),
          "exporting a fabric handle");
  } else {
    int descriptor = -1;
    check(Driver::get().export_handle(&descriptor, handle_, kFile, 0), "exporting GPU memory");
    file = FileDescriptor(descriptor);
  }
  return exported;
}

AddressRange::AddressRange(int device, size_t bytes) : device_(device), bytes_(bytes) {
  check(Driver::get().reserve_addresses(&start_, bytes, 0, 0, 0), "cuMemAddressReserve");
}

AddressRange::~AddressRange() {
  release_when_idle(device_, [&] {
    for (const auto& [address, bytes] : mapped_) Driver::get().unmap(address, bytes);
    Driver::get().free_addresses(start_, bytes_);
  });
}

std::byte* AddressRange::map(size_t offset, const PhysicalMemory& memory) {
  const CUdeviceptr address = start_ + offset;
  check(Driver::get().map(address, memory.bytes(), 0, memory.handle_, 0), "mapping a peer's GPU memory");
  mapped_.emplace_back(address, memory.bytes());
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device_}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(Driver::get().set_access(address, memory.bytes(), &access, 1),
        "gaining access to a peer's GPU memory");
  return reinterpret_cast<std::byte*>(address);
}

}  // namespace weft::cuda
