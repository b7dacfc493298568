#include "tests/bindings/mpi/stand_in_gpu.h"

#include <dlfcn.h>
#include <mpi.h>
#include <sys/mman.h>

namespace weft::testing {
namespace {

int* device_memory = nullptr;

}  // namespace

// Alone in its 2 MiB, as CUDA's allocations are.
int* allocate_device_memory() {
  void* const range = ::mmap(nullptr, 8 * kDeviceBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return device_memory = reinterpret_cast<int*>(static_cast<char*>(range) + 4 * kDeviceBytes);
}

int with_device_memory(const std::function<int()>& use) {
  if (device_memory == nullptr) return use();
  ::mprotect(device_memory, kDeviceBytes, PROT_READ | PROT_WRITE);
  const int result = use();
  ::mprotect(device_memory, kDeviceBytes, PROT_NONE);
  return result;
}

}  // namespace weft::testing

#define GPU_AWARE(function, ...)     \
  weft::testing::with_device_memory( \
      [&] { return reinterpret_cast<decltype(&(function))>(::dlsym(RTLD_NEXT, #function))(__VA_ARGS__); })

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return GPU_AWARE(MPI_Allreduce, in, out, count, type, op, comm);
}

int MPI_Gatherv(const void* in, int count, MPI_Datatype in_type, void* out, const int counts[],
                const int places[], MPI_Datatype out_type, int root, MPI_Comm comm) {
  return GPU_AWARE(MPI_Gatherv, in, count, in_type, out, counts, places, out_type, root, comm);
}

int PMPI_Pack(const void* in, int count, MPI_Datatype type, void* out, int bytes, int* at, MPI_Comm comm) {
  return GPU_AWARE(PMPI_Pack, in, count, type, out, bytes, at, comm);
}

int PMPI_Unpack(const void* in, int bytes, int* at, void* out, int count, MPI_Datatype type, MPI_Comm comm) {
  return GPU_AWARE(PMPI_Unpack, in, bytes, at, out, count, type, comm);
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
