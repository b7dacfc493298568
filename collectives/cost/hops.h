// The messages of one slice of a schedule, summed up for the cost model.
#pragma once

#include <algorithm>

#include "collectives/schedule/schedule.h"

namespace weft {

// One exchange of one slice, in closed form.
struct Hop {
  double bytes = 0;     // of a message
  double sends = 0;     // by the busiest rank
  double receives = 0;  // likewise
  double messages = 0;  // in the whole job

  bool inside = false;   // a group; otherwise between groups
  int distance = 0;      // between the groups that talk; 0 if all talk to all
  bool aligned = false;  // partners lie in the same aligned block of twice that distance
  int children = 0;      // in a tree; they lie at multiples of half that distance
  bool at_root = false;  // the root is the busiest rank

  double repeats = 1;    // by the busiest rank; `messages` counts them all
  double in_series = 1;  // times that a slice passes through it

  // The groups that each one talks to, where there is a distance.
  int partners() const { return std::max(children, 1); }
  int partner_of(int group, int groups, int index) const {
    if (!aligned) return (group + distance) % groups;
    return std::min(group ^ (children > 0 ? (index + 1) * distance / 2 : distance), groups - 1);
  }

  // The part of its messages that leaves a run of `run` consecutive groups, out of `groups`.
  double leaving(double run, int groups) const {
    if (inside || run >= groups) return 0;
    if (distance == 0) return (groups - std::max(run, 1.0)) / (groups - 1);
    if (aligned && static_cast<int>(run) % (2 * distance) == 0 && run >= 1) return 0;
    return std::min(1.0, distance / run);
  }
};

class HopSink {
 public:
  virtual void add(const Hop& hop) = 0;

 protected:
  ~HopSink() = default;
};

// The hops of an average slice, in order. Their number is logarithmic in the ranks.
void list_hops(const Schedule& schedule, const Collective& collective, const Grouping& groups, HopSink& sink);

}  // namespace weft
