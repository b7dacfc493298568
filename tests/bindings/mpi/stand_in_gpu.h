// Stands in for a GPU's memory, which the CPU can touch only inside the functions of a "GPU-aware" MPI
// library. It is a library of its own, so that it comes between the front end and MPI.
#pragma once

#include <cstddef>
#include <functional>

#pragma GCC visibility push(default)
namespace weft::testing {

inline constexpr size_t kDeviceBytes = size_t{1} << 20;

int* allocate_device_memory();
int with_device_memory(const std::function<int()>& use);

}  // namespace weft::testing
#pragma GCC visibility pop
