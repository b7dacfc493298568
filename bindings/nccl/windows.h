// The windows that a program has registered with one of NCCL's communicators, and whether Weft shares them.
#pragma once

#include <weft/weft.h>

#include <map>
#include <mutex>
#include <vector>

#include "bindings/nccl/library.h"

namespace weft::nccl_front {

// The arguments of ncclCommWindowRegister.
struct Registration {
  void* buffer;
  size_t bytes;
  WindowHandle* handle;  // NCCL sets it, at the latest when the group has ended
  int flags;
};

class Windows {
 public:
  // Who can reach a buffer on the other ranks.
  struct Reach {
    bool symmetric_kernels = false;  // NCCL's
    bool weft = false;
  };

  // Collective and blocking, once NCCL has made the window. Throws only if `comm` has failed.
  void add(const Registration& window, weft_comm* comm, bool has_multicast);
  // Local. Weft's mapping lasts as long as the memory.
  void remove(WindowHandle handle);

  Reach reach(const void* buffer, size_t bytes) const;
  // Whether any rank's GPU can have NVSwitch reduce and broadcast.
  bool has_multicast() const;

 private:
  struct Window {
    WindowHandle handle;
    const void* buffer;
    size_t bytes;
    Reach reach;
  };

  mutable std::mutex mutex_;
  std::vector<Window> windows_;
  bool has_multicast_ = false;
  // Only add() uses these. A whole allocation is registered once, for all the windows that it will ever hold.
  std::map<uint64_t, int64_t> registration_by_allocation_;
  int64_t registrations_ = 0;
};

}  // namespace weft::nccl_front
