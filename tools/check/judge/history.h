// Keeps each fault once over the passes of a burn-in, with the times at which it was seen.
#pragma once

#include "tools/check/results.h"

namespace weft::checking {

// Returns the findings that are new, or wider or worse than they were.
std::vector<Finding> add_findings(const std::vector<Finding>& pass, std::time_t now,
                                  std::vector<Finding>& all);

// Takes the doubts of the pass in place of the earlier ones, except that events stay.
void replace_doubts(const std::vector<Doubt>& pass, std::vector<Doubt>& all);
// Takes only its events.
void add_events(const std::vector<Doubt>& pass, std::vector<Doubt>& all);

}  // namespace weft::checking
