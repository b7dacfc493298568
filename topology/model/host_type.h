#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "topology/model/hardware.h"

namespace weft {

// The hardware that like hosts share, and what follows from it.
struct HostType {
  explicit HostType(std::shared_ptr<const Hardware> parts);

  std::shared_ptr<const Hardware> hardware;
  int hosts = 0;  // how many there are of it

  // For each GPU, the first GPU that NVLink joins it to: itself, if none comes before it.
  std::vector<int> nvlink_island;
  // The NIC of each rail. Rails follow the GPUs' order, and a NIC that is down keeps its rail, so a rail has
  // the same number on every host whatever the NICs are called.
  std::vector<int> rails;
  // For each GPU, the nearest usable NIC; GPUs at the same distance from several share them by their rates.
  std::vector<std::optional<int>> nic_of_gpu;

  std::optional<int> rail_of_nic(int nic) const;
};

}  // namespace weft
