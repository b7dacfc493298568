// Links for GPU memory, over UCX.
#pragma once

#include <memory>
#include <span>

#include "transport/network/gpu_links.h"
#include "transport/network/ucx/ucx_library.h"

namespace weft::network {

std::unique_ptr<GpuLinks> open_gpu_links(ucp_context_h context, int rank, std::span<std::byte> region);

}  // namespace weft::network
