// All ranks' steps of a schedule, for what checks or times it.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "collectives/schedule/cursor.h"

namespace weft {

// Gives a rank's next step, or null after its last. The step stays valid until that rank's next is asked for.
using StepStreams = std::function<const Step*(int rank)>;

// The steps of all ranks, for the tools that run a whole job in one place.
inline StepStreams streams_of(const Schedule& schedule, const Collective& collective, const Grouping& hosts) {
  auto cursors = std::make_shared<std::deque<ScheduleCursor>>();
  for (int rank = 0; rank < hosts.ranks(); ++rank)
    cursors->emplace_back(hosts, rank).start(schedule, collective);
  return [cursors](int rank) { return (*cursors)[rank].next(); };
}

}  // namespace weft
