// What a prediction takes for granted because the topology does not say it.
#pragma once

#include <string>
#include <vector>

#include "tools/plan/groups.h"

namespace weft::tools {

// As sentences. Assumed rates are marked in their tiers instead, and explained by the topology's notes.
std::vector<std::string> assumptions_of(const Job& job, const Group& group);

}  // namespace weft::tools
