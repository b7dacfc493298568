// Links for GPU memory, over UCX.
#pragma once

#include <memory>
#include <span>

#include "transport/network/devices.h"
#include "transport/network/gpu_links.h"

namespace weft::network {

// Throws if this UCX cannot use GPU memory.
std::unique_ptr<GpuLinks> open_gpu_links(const Device& device, int rank, std::span<std::byte> region);

}  // namespace weft::network
