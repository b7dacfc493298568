// The kernels, as the host sees them.
#pragma once

#include <vector>

#include "collectives/collective.h"

namespace weft::cuda {

// A kernel that takes one argument.
template <class Arguments>
struct EntryPoint {
  const void* address;
};

// Of all that are linked. Each adds itself when the library is loaded.
inline std::vector<const void*>& all_kernels() {
  static auto* const all = new std::vector<const void*>;
  return *all;
}

// For the kernel's own file.
template <auto Kernel>
const void* address_of();
template <auto Kernel>
const void* const kListed = all_kernels().emplace_back(address_of<Kernel>());

// The type whose kernels serve a call: data that is only moved, or combined bit by bit, is just bytes.
inline DataType kernel_type(const Collective& collective) {
  return reduces(collective.kind) && !is_bitwise(collective.op) ? collective.type : DataType::uint8;
}

}  // namespace weft::cuda
