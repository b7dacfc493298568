// A rank's side of weft_shrink and weft_restore.
#pragma once

#include <functional>
#include <vector>

#include "runtime/bootstrap/bootstrap.h"
#include "runtime/monitor/recorder.h"

namespace weft {

// What the survivors of a communicator have agreed on.
struct Shrinkage {
  std::vector<int> old_ranks;
  control::Completed by_all;
  control::Completed here;
};

struct Regrouping {
  AgentLink& agent;
  control::Shrink request;          // the first
  std::function<void()> meanwhile;  // is called while the coordinator is waited for, and may throw
  std::function<void(Bootstrap&)> start;
};

// Collective among those who survive, whoever they turn out to be, and in a restore the replacements. `start`
// forms their communicator; if a rank is lost meanwhile, it is called again. If this throws, what `start` has
// made is of no use. A replacement gets no old_ranks if an earlier program has taken its part in the restore.
Shrinkage regroup(Regrouping how);

}  // namespace weft
