// Gives the calls that NCCL carries a deadline and an end.
#pragma once

#include <deque>
#include <mutex>
#include <thread>

#include "runtime/cuda/failure_relay.h"
#include "runtime/cuda/nccl_comms.h"
#include "runtime/cuda/replay_marks.h"
#include "runtime/cuda/stream_order.h"

namespace weft::cuda {

// NCCL's kernels know neither a deadline nor Weft's abort word. This thread tells the Inquiry which call the
// GPU is in, and aborts NCCL once the streams may go on after a failure. It is not the process's watchdog,
// because that must never wait for CUDA.
class NcclWatchdog {
 public:
  NcclWatchdog(std::shared_ptr<NcclComms> comms, const DeviceExecutor::Context& context,
               const StreamOrder& order, const ReplayMarks& replays, FailureRelay& relay, int device);
  NcclWatchdog(const NcclWatchdog&) = delete;
  NcclWatchdog& operator=(const NcclWatchdog&) = delete;
  // The GPU must be idle.
  ~NcclWatchdog();

  // One thread at a time calls these two, around each call; `turn` is 0 in a capture. `wait` says whom to
  // ask if the call stands still.
  void enter(Inquiry::Wait wait, uint64_t turn);
  void leave();

 private:
  struct Pending {
    uint64_t turn;
    Inquiry::Wait wait;
  };

  void run(const std::stop_token& stop);
  std::optional<Inquiry::Wait> find_wait();
  void watch_errors();

  std::shared_ptr<NcclComms> comms_;
  Health& health_;
  Inquiry& inquiry_;
  const StreamOrder& order_;
  const ReplayMarks& replays_;
  FailureRelay& relay_;
  int device_;
  std::optional<Deadline> error_patience_;

  std::mutex mutex_;
  std::deque<Pending> pending_;
  std::optional<Inquiry::Wait> being_enqueued_;
  std::jthread thread_;
};

}  // namespace weft::cuda
