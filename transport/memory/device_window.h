// Each rank's part lives on its own GPU. The parts are evenly spaced in one range of addresses, so a kernel
// finds a peer's by arithmetic. They start uninitialised.
#pragma once

#include "transport/memory/domain.h"
#include "transport/memory/gpu_window.h"
#include "transport/memory/virtual_memory.h"

namespace weft::cuda {

class DeviceWindow final : public GpuWindow {
 public:
  // Collective. Ranks may ask for different sizes.
  DeviceWindow(const Domain& domain, int device, size_t bytes);
  // With only this rank's part, which a RegisteredWindow or NCCL can share later.
  DeviceWindow(int device, size_t bytes);

  size_t stride() const { return stride_; }

 private:
  size_t stride_ = 0;
  std::optional<AddressRange> range_;
  DeviceMemory plain_;  // on a GPU without virtual memory management
};

}  // namespace weft::cuda
