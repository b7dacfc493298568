// GPU memory that other processes can map, through CUDA's virtual memory management.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "support/file_descriptor.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

// Memory without an address. It lives for as long as any process has a handle or a mapping of it.
class PhysicalMemory {
 public:
  // What a peer needs for it: a file descriptor on this host, and only these bytes across an NVLink domain.
  struct Exported {
    size_t bytes = 0;
    std::array<char, 64> fabric_handle{};
  };

  static bool can_export(int device);
  // It can be exported to other hosts if CUDA allows that; with `across_hosts` it must. NCCL can register it.
  static PhysicalMemory create(int device, size_t bytes, bool across_hosts);
  // What is mapped there, unless that is from one of CUDA's other allocators.
  static std::optional<PhysicalMemory> mapped_at(CUdeviceptr start, size_t bytes);
  // By the fabric handle if `file` is not open.
  static PhysicalMemory import(Exported exported, const FileDescriptor& file);

  PhysicalMemory(PhysicalMemory&& other) noexcept
      : handle_(std::exchange(other.handle_, 0)), bytes_(other.bytes_) {}
  ~PhysicalMemory();

  size_t bytes() const { return bytes_; }
  // `file` stays closed `across_hosts`.
  Exported export_to(bool across_hosts, FileDescriptor& file) const;

 private:
  friend class AddressRange;
  PhysicalMemory(CUmemGenericAllocationHandle handle, size_t bytes) : handle_(handle), bytes_(bytes) {}

  CUmemGenericAllocationHandle handle_;
  size_t bytes_;
};

// Addresses at which one GPU reads and writes such memory. The destructor waits for that GPU.
class AddressRange {
 public:
  AddressRange(int device, size_t bytes);
  AddressRange(const AddressRange&) = delete;
  AddressRange& operator=(const AddressRange&) = delete;
  ~AddressRange();

  std::byte* map(size_t offset, const PhysicalMemory& memory);

 private:
  int device_;
  size_t bytes_;
  CUdeviceptr start_ = 0;
  std::vector<std::pair<CUdeviceptr, size_t>> mapped_;
};

}  // namespace weft::cuda
