// What /sys and /dev show of a host's GPUs, with or without their driver. Tests give another root.
#pragma once

#include "tools/check/health.h"
#include "topology/discover/sysfs.h"

namespace weft::checking {

PciFacts read_pci_facts(const sysfs::Path& root);

// How many GPUs this process was given, if a cgroup, a container or CUDA_VISIBLE_DEVICES (`setting`, null if
// it is not set) limits that.
std::optional<int> granted_gpus(const sysfs::Path& root, const char* setting);

}  // namespace weft::checking
