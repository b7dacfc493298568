// Tells how much of a measurement the processor may have cost: a thread can be short of a core, or too slow.
#pragma once

#include <vector>

#include "support/file_descriptor.h"
#include "support/running_time.h"
#include "tools/check/task.h"

namespace weft::checking {

// For the thread that makes it.
class CpuWatch {
 public:
  CpuWatch();

  // Since the last call, for how long the thread was ready to run but had no core. 0 if the kernel keeps no
  // such account.
  Seconds take_wait();

  // Ends one turn of a loop, which either worked, or was idle and slept for at most `nap`.
  void end_turn(bool has_worked, Seconds nap);

  struct Mark {
    Seconds work{};
    Seconds idle{};
    Seconds delay{};
    size_t stalls = 0;
  };
  const Mark& mark() const { return sums_; }
  // Sets the cpu_share and the work_share. Queued data keeps a link busy through a stall of up to `cover`.
  void account(const Mark& start, Seconds cover, Measured& measured) const;

 private:
  FileDescriptor statistics_;
  Seconds waited_{};
  Clock::time_point turn_start_ = Clock::now();
  Mark sums_;
  std::vector<Seconds> stalls_;
};

}  // namespace weft::checking
