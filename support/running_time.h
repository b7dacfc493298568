// A clock that stands still while this process is suspended: by SIGSTOP, a frozen cgroup or a scheduler.
#pragma once

#include <chrono>

namespace weft {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Monotonic, from an arbitrary start. While a SuspensionWatch exists, a suspension of any length adds at most
// 0.2 s to it. It takes no lock.
Clock::duration running_time();

// The time since `then`, or since this process was last continued if that is less. It is for judging another
// process's heartbeat, which a suspension of the whole job makes look old.
Seconds time_awake_since(Clock::time_point then);

// Linux does not tell a process that it was frozen, so a thread looks for gaps in the time. A process's
// watches share that thread, and it ends with the last of them. A forked child needs a watch of its own.
class SuspensionWatch {
 public:
  // If no thread can be started, the running time is the plain time.
  SuspensionWatch();
  SuspensionWatch(const SuspensionWatch&) = delete;
  SuspensionWatch& operator=(const SuspensionWatch&) = delete;
  ~SuspensionWatch();

 private:
  class Ticker;
  struct Process;
  Process* process_;
};

}  // namespace weft
