#pragma once

#include "tools/bench/pairs.h"
#include "tools/bench/report.h"
#include "topology/model/topology.h"

namespace weft::bench {

inline constexpr size_t kPairBytes = size_t{4} << 20;

// `pairs` exchanged kPairBytes.
std::string to_html(const RunDescription& run, const std::vector<Row>& rows,
                    const std::vector<PairRate>& pairs, const Topology& topology);

}  // namespace weft::bench
