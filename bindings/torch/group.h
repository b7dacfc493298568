#pragma once

#include <c10/util/FunctionRef.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <weft/weft.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "call.h"

namespace weft::pytorch {

inline constexpr const char* kBackendName = "weft";

// Whose name the program has given for the group.
enum class Role { weft, gloo, nccl };

// A field left at zero is as its WEFT_* variable says.
struct Options : c10d::Backend::Options {
  Options() : c10d::Backend::Options(kBackendName) {}
  // Virtual only in later versions of PyTorch.
  // NOLINTNEXTLINE(modernize-use-override)
  virtual c10::intrusive_ptr<c10d::Backend::Options> clone() const {
    return c10::make_intrusive<Options>(*this);
  }

  int reproducible = 0;  // as in weft_options
  int hold_streams = 0;  // likewise
  int check_nan = 0;     // likewise
  int max_blocks = 0;
  std::string algorithm;
  Role role = Role::weft;
};

// A process group's communicator, which its backend and its works share. Turns failures into PyTorch's
// errors.
class Group {
 public:
  // Without ranks, as a group is until it is reconfigured.
  Group() = default;
  // These are collective and blocking. Without a store, a replacement takes the lost rank's place.
  Group(c10d::Store* store, int rank, int size, const Options& options, const std::string& name);
  std::shared_ptr<Group> restore();

  // Keeps the communicator for one call, though another thread closes the group. Throws if one has.
  std::shared_ptr<weft_comm> comm() const;
  // For a wait, which must not meet weft_destroy. Null once that has begun.
  std::shared_ptr<weft_comm> hold() const { return held_.lock(); }
  bool has_ranks() const { return has_ranks_; }
  // For keys in the store, which outlives groups.
  const std::string& key_prefix() const { return key_prefix_; }
  // The error says where `started` was made, since the traceback of a wait does not.
  void check(weft_status status, const Call* started = nullptr);
  // As weft_wait, and then `check`.
  void wait(weft_request* request, const Call& started);
  // For a wait with a timeout of its own. It throws, and says whom the call waits for. The call goes on.
  [[noreturn]] void give_up_waiting(const char* title, const char* label,
                                    std::chrono::milliseconds timeout) const;
  // The same with another beginning. `suspect` is the culprit if Weft finds none.
  [[noreturn]] void explain_wait(std::string message, const char* label, int suspect = -1) const;
  int global_rank(int rank) const { return rank < std::ssize(global_ranks_) ? global_ranks_[rank] : rank; }
  // It must end an error's text. Empty for a negative rank.
  std::string sentence_on_culprit(int culprit) const;
  // The first failure, that of a CUDA call included, or null. Does not block.
  std::exception_ptr failure() const;
  void throw_if_failed();
  c10d::ErrorType error_type() const;
  // Whether the application has been told of a failure, or has aborted.
  bool has_reported() const { return has_reported_; }

  // That of a call made now.
  std::chrono::milliseconds timeout() const { return timeout_; }
  // For later calls. Zero means no limit.
  void set_timeout(std::chrono::milliseconds timeout);
  // Gives the calls that `issue` makes this timeout instead, if it is positive. All asynchronous host calls
  // pass through here, so that no other thread's get it too.
  void with_timeout(std::chrono::milliseconds timeout, c10::function_ref<void()> issue);

  void abort();
  // As weft_destroy, which comes when the last thread has left its call.
  void close();

 private:
  std::shared_ptr<weft_comm> comm_if_open() const;
  std::exception_ptr last_error(weft_status status, const Call* started = nullptr) const;
  void adopt(weft_comm* comm);

  bool has_ranks_ = false;
  const char* timeout_name_ = "";
  std::vector<int> global_ranks_;  // empty for the default group
  std::string key_prefix_;
  mutable std::mutex mutex_;
  std::shared_ptr<weft_comm> comm_;
  std::weak_ptr<weft_comm> held_;
  std::mutex timeout_mutex_;
  double timeout_seconds_ = 0;  // as weft_set_timeout takes it
  std::atomic<std::chrono::milliseconds> timeout_{};
  std::atomic<bool> has_reported_ = false;
};

}  // namespace weft::pytorch
