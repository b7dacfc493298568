// The callers' own buffers. Those from cudaMalloc go by CUDA IPC, which ends at the host. Those that were
// made to be shared, as by weft_alloc and ncclMemAlloc, go as a DeviceWindow's parts do.
#pragma once

#include "transport/memory/domain.h"
#include "transport/memory/gpu_window.h"
#include "transport/memory/virtual_memory.h"

namespace weft::cuda {

class RegisteredWindow final : public GpuWindow {
 public:
  // Collective. In a domain that spans hosts it has no parts unless every rank's can be exported.
  RegisteredWindow(const Domain& domain, int device, std::byte* buffer, size_t bytes);
  // For a rank that maps no peer.
  explicit RegisteredWindow(std::byte* buffer) { mine_ = buffer; }

 private:
  struct Opened {
    Opened() = default;
    Opened(const Opened&) = delete;
    Opened& operator=(const Opened&) = delete;
    ~Opened();

    int device = 0;
    std::vector<void*> allocations;
  };

  std::byte* open(const cudaIpcMemHandle_t& handle);

  Opened opened_;
  std::optional<AddressRange> range_;
};

}  // namespace weft::cuda
