// The probes that need no rail. They throw when they fail.
#pragma once

#include "support/deadline.h"
#include "tools/check/task.h"

namespace weft::checking {

Outcome probe_shared_memory();
Outcome probe_step();

struct VisibleGpus {
  std::vector<std::string> bus_ids;  // by CUDA's device number
  std::string fault;                 // why there are none
  bool is_unsupported = false;       // that lies with this build of Weft, and not with the host
  std::string nccl_fault;            // why NCCL cannot be used
  std::string nccl_version;

  WEFT_FIELDS(VisibleGpus, bus_ids, fault, is_unsupported, nccl_fault, nccl_version)
};
VisibleGpus find_gpus();

// Any probe from Probe::gpu_memory on. NCCL's calls are given up after `patience`.
Outcome probe_gpu(const Task& task, Seconds patience);

}  // namespace weft::checking
