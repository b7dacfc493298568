// The versions of a host's kernel, drivers and firmware.
#pragma once

#include "tools/check/health.h"
#include "topology/discover/sysfs.h"

namespace weft::checking {

// Tests give another root for /sys and /proc.
Versions read_versions(const sysfs::Path& root, bool with_gpus);

}  // namespace weft::checking
