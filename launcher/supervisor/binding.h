#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "topology/model/hardware.h"

namespace weft::launcher {

// The values of --bind; the first is the default. Of the cores near its GPU, a rank gets an equal share, one,
// or all.
inline constexpr std::array kBindings{"share", "core", "near", "none"};

// The CPUs for each of a host's ranks, out of those `allowed`. The nth rank is taken to use the nth GPU.
// Ranks that outnumber their cores share all of them. An empty list leaves a rank unbound.
std::vector<CpuList> bind_ranks(const Hardware& hardware, const CpuList& allowed, int ranks,
                                std::string_view binding);

}  // namespace weft::launcher
