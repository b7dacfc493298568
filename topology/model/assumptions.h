#pragma once

// What plans assume where no source says. A Topology holds only facts: the tiers mark a rate that rests on
// one of these, and note_assumptions() tells the user.

#include "topology/model/hardware.h"

namespace weft {

// Typical rates, in GB/s.
inline constexpr double kAssumedGpuMemory = 2000;
inline constexpr double kAssumedNvlink = 25;
inline constexpr double kAssumedPcie = 31.5;
inline constexpr double kAssumedRdmaNic = 25;
inline constexpr double kAssumedPlainNic = 1.25;

// The links from a GPU to NVSwitches. It is 0 unless the host's NVLinks are unknown and the GPU is a module,
// such as an SXM part, whose board always wires them.
int assumed_nvlinks(const Hardware& hardware, int gpu);
// Whether the host's NVLinks are unknown, and the GPU is not of a model that has none.
bool may_have_nvlinks(const Hardware& hardware, int gpu);

// Whether a GPU's link was seen at a speed below PCIe 3, as it is while the GPU saves power.
bool is_idle_link(const Pci& gpu);
// For a GPU whose link is unknown or idle.
double assumed_pcie_gbyte_per_s(const Gpu& gpu);

}  // namespace weft
