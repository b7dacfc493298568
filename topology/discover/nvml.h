#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/model/hardware.h"

namespace weft {

// A GPU as the driver reports it.
struct DriverGpu {
  struct Link {
    NvLink::End end;
    std::string bus_id;  // empty for a switch outside this host's PCI tree
  };
  Gpu gpu;
  std::string uuid;
  std::vector<std::string> mig_uuids;
  std::vector<Link> links;  // the active ones
  std::string fabric;       // as in Host
  std::string fabric_fault;
};

// Every GPU that NVML shows, in its order; one that does not answer costs a note. Throws where NVML cannot be
// used.
std::vector<DriverGpu> query_nvml(std::vector<std::string>& notes);

// The GPUs that a value of CUDA_VISIBLE_DEVICES selects, in its order. As in CUDA, an item is an index or the
// start of a UUID, and the list ends at the first that names no GPU.
std::vector<DriverGpu> visible_gpus(const std::vector<DriverGpu>& gpus, std::string_view setting);

}  // namespace weft
