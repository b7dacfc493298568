// Somebody else's preload, which finds NCCL's function through a handle.
#include <dlfcn.h>

#include <cstdio>

#include "tests/bindings/nccl/stand_in.h"

namespace weft::nccl_front {

// NOLINTNEXTLINE(readability-identifier-naming)
Result ncclAllReduce(const void* in, void* out, size_t count, Type type, Op op, Comm comm, Stream stream) {
  std::puts("profiled");
  void* const real = ::dlsym(::dlopen("libnccl.so.2", RTLD_NOW), "ncclAllReduce");
  return reinterpret_cast<decltype(ncclAllReduce)*>(real)(in, out, count, type, op, comm, stream);
}

}  // namespace weft::nccl_front
