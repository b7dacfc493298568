// A rank's side of weft_split.
#pragma once

#include <functional>

#include "runtime/bootstrap/bootstrap.h"
#include "runtime/bootstrap/set_up.h"

namespace weft {

// Collective: calls `start` with a bootstrap among the ranks of this colour, ordered by key and then by rank,
// unless the colour is negative. What `start` throws is thrown as an AgreedFailure.
void split_ranks(const SetUp& parent, int color, int key, const std::function<void(Bootstrap&)>& start);

}  // namespace weft
