// One thread a process, which runs while anything is watched.
#pragma once

#include <chrono>
#include <functional>

namespace weft {

class Watchdog {
 public:
  static constexpr std::chrono::milliseconds kPeriod{50};

  // Not a base class: its owner is watched during construction and destruction, which rewrite a vtable.
  struct Subject {
    // Called once a period, on the watchdog's thread. It must not block.
    std::function<void()> watch;
    // Called in the child of a fork, where the subject is no longer watched.
    std::function<void()> forked;
    // Called when the process exits while the subject is watched.
    std::function<void()> exiting;
  };

  // No call to the subject is running once this is destroyed.
  class Watch {
   public:
    explicit Watch(Subject subject);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    Subject subject_;
  };
};

}  // namespace weft
