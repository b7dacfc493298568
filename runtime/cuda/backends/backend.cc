#include "runtime/cuda/backends/backend.h"

#include <set>

#include "support/log.h"

namespace weft::cuda {

GpuInfo GpuInfo::of(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  int kilohertz = 0;
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, device), "cudaDeviceGetAttribute");
  std::array<char, 20> bus_id{};
  check(cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), device), "cudaDeviceGetPCIBusId");
  return {.uuid = std::to_array(properties.uuid.bytes),
          .bus_id = {bus_id.data()},
          .multiprocessors = properties.multiProcessorCount,
          .compute_capability = 10 * properties.major + properties.minor,
          .memory_gbyte_per_s = 2.0 * kilohertz * properties.memoryBusWidth / 8 / 1e6};  // double data rate
}

void BackendStart::warn_once(const char* what, std::string_view reason) const {
  static std::mutex mutex;
  static auto* const told = new std::set<const char*>;
  const std::scoped_lock lock(mutex);
  if (set_up.roster().rank == 0 && told->insert(what).second) warn("{}: {}", what, reason);
}

void BackendStart::fall_back(const char* what, const Failure& reason) const {
  setbacks.push_back(reason);
  warn_once(what, reason.what());
}

}  // namespace weft::cuda
