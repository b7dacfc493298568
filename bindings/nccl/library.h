// The real NCCL behind the front end.
#pragma once

#include "transport/nccl/abi.h"
#include "transport/nccl/loading.h"

namespace weft::nccl_front {

using namespace nccl;

// The dlsym that a program would have without the front end's.
using Dlsym = void*(void* handle, const char* name) noexcept;
Dlsym* next_dlsym();
// A handle for the library that has this address, which then stays loaded. Null if there is none.
void* library_at(const void* address);

void* find_in_nccl(const char* name);
// Whether NCCL's own code is at this address.
bool is_in_nccl(const void* code);

using WindowHandle = struct OpaqueWindow*;
inline constexpr int kSymmetricWindow = 1;

// With those that the runtime has no use for.
struct AllFunctions : Functions {
  Symbol<void**, size_t> allocate{find, "ncclMemAlloc"};
  Symbol<void*> deallocate{find, "ncclMemFree"};
  Symbol<Comm, void*, size_t, WindowHandle*, int> register_window{find, "ncclCommWindowRegister"};
  Symbol<Comm, WindowHandle> deregister_window{find, "ncclCommWindowDeregister"};
};

// Looked up at the first use, by when the program has loaded its NCCL.
const AllFunctions& real();

}  // namespace weft::nccl_front
