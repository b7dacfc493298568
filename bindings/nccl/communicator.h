#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "bindings/nccl/gpu.h"
#include "bindings/nccl/routes.h"
#include "bindings/nccl/windows.h"
#include "bindings/preload/start_up.h"

namespace weft::nccl_front {

// An operator from ncclRedOpCreatePreMulSum.
struct ScaledSum {
  Type type;
  Route route;
  double factor;
};

// What the front end keeps beside one of NCCL's communicators. It is made at the first use, so it does not
// matter which function made the communicator.
class Communicator {
 public:
  // Null if NCCL does not accept the handle now.
  static std::shared_ptr<Communicator> of(Comm handle);
  // Null if it has not been used yet.
  static std::shared_ptr<Communicator> find(Comm handle);
  // As find, before NCCL frees the handle and gives its address to another.
  static std::shared_ptr<Communicator> forget(Comm handle);
  static bool any_is_left();

  Communicator(Comm handle, int rank, int size, int device);

  int rank() const { return rank_; }
  int size() const { return size_; }
  bool is_reproducible() const { return reproducible_; }

  // Collective, on a thread of its own. Afterwards there is a weft(), unless route() says why not.
  void start();
  bool has_started() const { return state_ != State::new_one; }
  // Why no call can be Weft's, as far as is known by now. Throws if a failed start must be an error.
  Route route() const;

  // These need a weft().
  weft_comm* weft() const { return weft_.get(); }
  const Gpu& gpu() const { return *gpu_; }
  uint64_t id() const { return id_; }
  bool planner_prefers_nccl(weft_collective collective, size_t count, weft_dtype dtype, weft_op op);

  // Collective, on a thread of its own, once NCCL has been given these. It starts Weft if need be.
  void add_windows(std::span<const Registration> windows);
  Windows& windows() { return windows_; }

  void add_op(Op op, const ScaledSum& meaning);
  void remove_op(Op op);
  std::optional<ScaledSum> find_op(Op op);

  // Throws the failure of a call to Weft, for the program to hear of.
  void check_call(weft_status status);
  bool has_reported_failure() const { return has_reported_failure_; }
  // As Gpu::join, once NCCL has launched the group that is in progress.
  void join_when_ready(std::vector<Stream> streams);

  // These are allowed from any thread.
  Result nccl_async_error(Result* error);
  void throw_if_weft_failed();
  // Ends Weft's kernels and its start-up.
  void stop();
  // Also ends our use of the handle.
  void abort();
  bool is_aborted() const { return aborted_; }
  // False if NCCL has failed, or after stop().
  bool wait_until_ready();

 private:
  enum class State { new_one, running, declined, failed };

  struct Planned {
    std::tuple<weft_collective, size_t, weft_dtype, weft_op> call;
    bool prefers_nccl;
  };

  bool all_gather(const void* mine, void* all, size_t bytes);
  // With the lock held.
  Result ask_nccl(Result* state);

  Comm handle_;
  int rank_;
  int size_;
  int device_;
  bool reproducible_;
  std::atomic<State> state_ = State::new_one;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> aborted_ = false;
  std::atomic<bool> has_reported_failure_ = false;
  std::optional<preload::Failure> start_failure_;
  uint64_t id_ = 0;
  std::array<Planned, 64> plans_{};
  Windows windows_;

  std::mutex mutex_;  // never held in a call to NCCL that may wait, or come back into the front end
  std::map<Op, ScaledSum> ops_;
  std::vector<Stream> streams_to_join_;
  std::unique_ptr<Gpu> gpu_;
  std::shared_ptr<weft_comm> weft_;
};

}  // namespace weft::nccl_front
