// The probes that need no rail. They throw when they fail.
#pragma once

#include <filesystem>
#include <map>

#include "support/deadline.h"
#include "tools/check/task.h"

namespace weft::checking {

Outcome probe_shared_memory();
Outcome probe_step();

// Error and congestion counters of the ports, the memory and the GPUs, where they can be read.
class Counters {
 public:
  // Tests give another root for /sys.
  explicit Counters(std::filesystem::path root = "/") : root_(std::move(root)) {}

  // As Probe::counters describes it.
  std::string rise();

 private:
  std::filesystem::path root_;
  std::map<std::string, uint64_t> first_;
};

struct VisibleGpus {
  std::vector<std::string> bus_ids;  // by CUDA's device number
  std::string fault;                 // why there are none
  std::string nccl_fault;            // why NCCL cannot be used

  WEFT_FIELDS(VisibleGpus, bus_ids, fault, nccl_fault)
};
VisibleGpus find_gpus();

// Any probe from Probe::gpu_memory on. NCCL's calls are given up after `patience`.
Outcome probe_gpu(const Task& task, Seconds patience);

}  // namespace weft::checking
