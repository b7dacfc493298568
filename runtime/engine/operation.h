#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "runtime/engine/channel.h"
#include "runtime/progress.h"
#include "support/deadline.h"
#include "support/error.h"

namespace weft {

// A call that the Engine drives. What either function throws fails the communicator.
class Operation {
 public:
  explicit Operation(Channel channel) : channel_(channel) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  // Never blocks. Operations first advance in the order in which they were started.
  virtual Progress advance() = 0;
  // While it is stalled: looks for the cause, and throws a verdict if the wait cannot end well.
  virtual void examine(Deadline& stall) = 0;
  // It has failed, and its caller is about to get the buffers back.
  virtual void abandon() noexcept {}

  // Before it is started. Without this it gets the timeout that the communicator has when it is started.
  void set_timeout(Seconds timeout) { timeout_ = timeout; }

  bool finished() const { return finished_.load(); }
  // Once it has finished.
  void throw_if_failed() const {
    if (failure_) throw *failure_;
  }

 private:
  friend class Engine;

  Channel channel_;
  bool done_ = false;  // but its last messages may not have left yet
  std::atomic<bool> finished_ = false;
  std::optional<Seconds> timeout_;
  std::optional<Deadline> stall_;
  std::optional<Failure> failure_;
  std::shared_ptr<Operation> self_;  // keeps an asynchronous one alive
};

}  // namespace weft
