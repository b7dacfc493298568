#pragma once

#include "topology/discover/hwloc_object.h"

namespace weft {

enum class HwlocScope { processors, devices };

// This host as its cpuset shows it.
HwlocObject load_hwloc_tree(HwlocScope scope);

}  // namespace weft
