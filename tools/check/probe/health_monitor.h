// Answers Probe::health. The first reading starts the watch on the counters and the GPUs.
#pragma once

#include "tools/check/probe/gpu_sensors.h"

namespace weft::checking {

class HealthMonitor {
 public:
  HostHealth read(bool with_gpus);

 private:
  std::optional<HostHealth> constant_;  // the parts that are read once
  CounterHistory counters_;
  std::optional<GpuSensors> sensors_;
};

}  // namespace weft::checking
