// GPU memory. The addresses that CUDA's functions give out cannot be touched, by the host or by a kernel that
// does not ask first; the bytes lie at other addresses.
#pragma once

#include <bitset>
#include <memory>

#include "tests/simulator/machine.h"

namespace weft::simulator {

inline constexpr int kHostMemory = -1;
inline constexpr size_t kGranule = size_t{2} << 20;
// No address is given out twice, so a use after free faults.
inline constexpr size_t kAddressSpace = size_t{1} << 40;

struct Allocation;

struct Mapping {
  uintptr_t begin;
  uintptr_t end;
  uintptr_t shift;  // to the bytes
  int owner;        // a GPU, or kHostMemory
  bool is_from_malloc;
  std::bitset<kMostGpus> granted;
  std::shared_ptr<Allocation> allocation;  // if this process has made it
};

struct AddressSpace {
  uintptr_t first = 0;
  std::atomic<Mapping*>* granules = nullptr;
};
extern AddressSpace address_space;

inline Mapping* find_mapping(const void* address) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - address_space.first;
  if (offset >= kAddressSpace || address_space.granules == nullptr) return nullptr;
  return address_space.granules[offset / kGranule].load(std::memory_order_acquire);
}

// Where a copy engine finds these bytes: null if they are not all mapped, and `address` for pageable memory.
std::byte* locate(const void* address, size_t bytes);

}  // namespace weft::simulator
