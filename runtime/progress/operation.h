// A call that the Engine drives. What either function throws fails the communicator.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "runtime/call/channel.h"
#include "runtime/progress/progress.h"
#include "support/deadline.h"
#include "support/error.h"

namespace weft {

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
  // True if nobody else depends on its next advance(), which may then be put off.
  virtual bool rest() { return false; }
  // It has failed, and its caller is about to get the buffers back.
  virtual void abandon() noexcept {}

  // Before it is started. Without this it gets the timeout that the communicator has when it is started.
  void set_timeout(Seconds timeout) { timeout_ = timeout; }
  // Before it is started: its first advance() takes less time than to wake a thread.
  void mark_short() { is_short_ = true; }

  Channel channel() const { return channel_; }
  bool finished() const { return finished_.load(); }
  // Once it has finished.
  void throw_if_failed() const {
    if (failure_) throw *failure_;
  }

 private:
  friend class Engine;

  Deadline& stall() { return stall_ ? *stall_ : stall_.emplace(timeout_.value_or(kLongestTimeout)); }

  Channel channel_;
  bool is_short_ = false;
  bool done_ = false;  // but its last messages may not have left yet
  std::atomic<bool> finished_ = false;
  std::optional<Seconds> timeout_;
  std::optional<Deadline> stall_;
  std::optional<Failure> failure_;
  std::shared_ptr<Operation> self_;  // keeps an asynchronous one alive
};

// Sends and receives on host memory. The Engine examines them only while somebody waits.
class TransferOperation : public Operation {
 public:
  TransferOperation() : Operation(Channel::host_transfers) {}

  // Whether all that is left of it stands behind other transfers. It then rests until Engine::resume.
  virtual bool is_queued() const = 0;
  // Nobody waits for it any more.
  virtual void end_wait() = 0;
  // As examine(), for what a shutdown has to complete: sends, and receives that have begun. False if it has
  // none of those under way.
  virtual bool examine_at_shutdown(Deadline& stall) = 0;

 private:
  friend class Engine;
  friend class TransferWaits;

  bool has_advanced_ = false;
  std::optional<uint64_t> epoch_at_last_poll_;
};

}  // namespace weft
