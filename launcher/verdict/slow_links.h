// Finds the NICs and links on which bytes queue, although they carry far less than they can.
#pragma once

#include "launcher/verdict/job_view.h"

namespace weft::launcher {

struct SlowLink {
  const NicUsage* nic = nullptr;
  const NicUsage* peer = nullptr;  // null if `nic` is slow with several peers, and so is itself at fault
  double rate = 0;                 // at most, while bytes queued; in bytes a second
  double proven_rate = 0;          // what it or its like has shown
  double share = 0;                // of the time in which they queued
};

// The worst first. They point into `job`.
std::vector<SlowLink> find_slow_links(const JobView& job);

}  // namespace weft::launcher
