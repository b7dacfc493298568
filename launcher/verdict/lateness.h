// Finds the ranks that keep the others waiting.
#pragma once

#include "launcher/verdict/job_view.h"

namespace weft::launcher {

struct Lateness {
  uint64_t communicator = 0;
  int rank = 0;
  double cost = 0;   // the share of the others' time that they wait for it
  Seconds usual{};   // the same for each call
  Seconds period{};  // that this is judged on, with so many calls
  uint64_t calls = 0;
};

// The costliest first. A straggler spends less time in its calls than the others, who wait in them for it. So
// the hosts' clocks need not agree, and a slow link, which holds up all, names nobody. Nor is a rank named
// that comes late only because it has waited in another communicator.
std::vector<Lateness> find_late_ranks(const JobView& job);

}  // namespace weft::launcher
