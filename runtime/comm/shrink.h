// A rank's side of weft_shrink.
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

// Collective among those who survive, whoever they turn out to be. `start` forms their communicator; if a
// rank is lost meanwhile, it is called again for the rest. If this throws, what `start` has made is of no
// use. `failed` has an agent. `meanwhile` is called while the coordinator is waited for, and may throw.
Shrinkage shrink_ranks(const Recorder& failed, control::Completed completed, Seconds timeout,
                       const std::function<void()>& meanwhile, const std::function<void(Bootstrap&)>& start);

}  // namespace weft
