// Each rank's part lives on its own GPU, and is passed to the others as a file descriptor. The parts are
// evenly spaced in one range of addresses, so a kernel finds a peer's by arithmetic. They start
// uninitialised.
#pragma once

#include "transport/memory/cuda_calls.h"
#include "transport/memory/domain.h"
#include "transport/memory/gpu_window.h"

namespace weft::cuda {

class DeviceWindow final : public GpuWindow {
 public:
  // Collective. Ranks may ask for different sizes.
  DeviceWindow(const Domain& domain, int device, size_t bytes);

  size_t stride() const { return range_.stride; }

 private:
  struct Range {
    Range() = default;
    Range(const Range&) = delete;
    Range& operator=(const Range&) = delete;
    ~Range();

    int device = 0;
    CUdeviceptr start = 0;
    size_t stride = 0;
    size_t parts = 0;
    std::vector<size_t> mapped_bytes;  // by part
  };

  void map_part(CUmemGenericAllocationHandle handle, size_t bytes);

  Range range_;
};

}  // namespace weft::cuda
