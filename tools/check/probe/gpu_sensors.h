// Watches a host's GPUs through NVML for as long as it lives, so that it sees them under the probes' load.
#pragma once

#include <mutex>
#include <thread>

#include "tools/check/probe/counters.h"
#include "topology/discover/nvml_library.h"

namespace weft::checking {

class GpuSensors {
 public:
  // Throws where NVML cannot be used.
  GpuSensors();

  std::vector<GpuHealth> health();
  std::vector<Count> counts() const;

 private:
  void sample();

  Nvml driver_;
  std::vector<nvml::Device> devices_;  // null for one that cannot be reached
  std::mutex mutex_;
  std::vector<GpuHealth> gpus_;
  std::map<std::pair<size_t, uint64_t>, int> streaks_;  // of samples, by GPU and reason
  std::jthread sampler_;
};

}  // namespace weft::checking
