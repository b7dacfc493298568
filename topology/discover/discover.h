#pragma once

#include <filesystem>

#include "topology/model/inventory.h"

namespace weft {

enum class GpuScope {
  none,     // GPUs and the PCIe tree stay unknown; NICs still have their NUMA nodes
  visible,  // as CUDA_VISIBLE_DEVICES says
  all,      // for a host whose ranks each see their own
};

// This host with its PCIe tree, GPUs and NICs. It needs no privileges: a missing library or permission costs
// that part, and adds a note. With GPUs it takes as long as NVML needs to start. Tests give another root for
// /sys and /dev.
Inventory discover_host(GpuScope scope = GpuScope::visible, const std::filesystem::path& root = "/");

}  // namespace weft
