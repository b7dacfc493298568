// ncclMemAlloc's memory, which the front end takes from weft_alloc.
//
// A rank leaves one of NCCL's windows by itself, whereas weft_deregister is collective. Weft's own memory
// needs no deregistration: weft_free is local, and ends every registration before the address can come back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "bindings/nccl/library.h"

namespace weft::nccl_front {

struct Allocation {
  std::byte* data;
  size_t bytes;
  uint64_t number;  // never used again, unlike the address
};

// Each leaves to NCCL what Weft cannot give, or has not given.
Result allocate(void** buffer, size_t bytes);
Result deallocate(void* buffer);

// The one that holds all these bytes, if Weft gave it.
std::optional<Allocation> find_allocation(const void* buffer, size_t bytes);

// Whether `bytes` at `inner` lie in `outer_bytes` at `outer`.
inline bool is_inside(const void* inner, size_t bytes, const void* outer, size_t outer_bytes) {
  const size_t offset = reinterpret_cast<uintptr_t>(inner) - reinterpret_cast<uintptr_t>(outer);
  return offset < outer_bytes && bytes <= outer_bytes - offset;
}

}  // namespace weft::nccl_front
