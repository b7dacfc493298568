#pragma once

#include <optional>
#include <string>

#include "collectives/schedule/step_streams.h"

namespace weft {

// What some steps are said to do, and within which limits.
struct Claim {
  Collective collective;
  Grouping hosts;
  ScheduleLimits limits;
  bool in_place = false;
  bool exact = false;
  bool in_rounds = false;
};

struct Flaw {
  enum class Kind {
    malformed,  // a step or round that an executor need not accept, or messages that do not match
    bounds,     // of a buffer or a message
    deadlock,
    data,   // a wrong result; for a barrier, a rank that leaves early
    order,  // a right sum that is not the tree's, or not the same on every rank
  };
  Kind kind;
  std::string message;
};

// Runs every rank's steps on symbols, over links of finite depth, and returns the first flaw. Steps block and
// links are ordered, so the outcome does not depend on which rank runs when: one run stands for all.
std::optional<Flaw> verify(const Claim& claim, const StepStreams& streams);

std::optional<Flaw> verify(const Schedule& schedule, const Collective& collective, const Grouping& hosts,
                           const ScheduleLimits& limits, bool in_place);

}  // namespace weft
