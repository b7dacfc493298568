// How the runtime and the NCCL front end both tell the real NCCL from a library in front of it.
#pragma once

#include <dlfcn.h>

namespace weft::nccl {

inline constexpr const char* kLibraryName = "libnccl.so.2";
// A function that every NCCL has and the front end lacks.
inline constexpr const char* kNeverReplaced = "ncclGetVersion";

// Of the library that has this address, or null.
inline const void* base_of(const void* address) {
  Dl_info found{};
  return ::dladdr(address, &found) != 0 ? found.dli_fbase : nullptr;
}

}  // namespace weft::nccl
