// The callers' own cudaMalloc buffers. The virtual memory API cannot export those, so they go by CUDA IPC.
#pragma once

#include "transport/memory/domain.h"
#include "transport/memory/gpu_window.h"

namespace weft::cuda {

class RegisteredWindow final : public GpuWindow {
 public:
  // Collective.
  RegisteredWindow(const Domain& domain, int device, std::byte* buffer, size_t bytes);

 private:
  struct Opened {
    Opened() = default;
    Opened(const Opened&) = delete;
    Opened& operator=(const Opened&) = delete;
    ~Opened();

    int device = 0;
    std::vector<void*> allocations;
  };

  Opened opened_;
};

}  // namespace weft::cuda
