#pragma once

// Weft's own format for a topology.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "topology/check/warnings.h"
#include "topology/model/topology.h"

namespace weft {

// Gives the text to `sink` in pieces.
void write_json(const Topology& topology, const std::vector<Warning>& warnings,
                const std::function<void(std::string_view)>& sink);
std::string to_json(const Topology& topology);

// Throws ErrorCode::invalid_argument with the line or the path of what is wrong.
Inventory from_json(std::string_view text);

}  // namespace weft
