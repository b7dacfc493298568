// Gives the calls that NCCL carries a deadline and an end.
#pragma once

#include <deque>
#include <mutex>
#include <thread>

#include "runtime/cuda/backends/nccl_comms.h"
#include "runtime/cuda/stream/call_monitor.h"

namespace weft::cuda {

// NCCL's kernels know neither a deadline nor Weft's abort word. This thread tells the HangDetector which call
// the GPU is in, and aborts NCCL once the streams may go on after a failure. It is not the process's
// watchdog, because that must never wait for CUDA.
class NcclWatchdog {
 public:
  NcclWatchdog(std::shared_ptr<NcclComms> comms, const DeviceContext& context, CallMonitor& monitor,
               int device);
  NcclWatchdog(const NcclWatchdog&) = delete;
  NcclWatchdog& operator=(const NcclWatchdog&) = delete;
  // The GPU must be idle.
  ~NcclWatchdog();

  // One thread at a time calls these two, around each call; `turn` is 0 in a capture. `wait` says whom to
  // ask if the call stands still.
  void enter(HangDetector::Wait wait, uint64_t turn);
  void leave();

 private:
  struct Pending {
    uint64_t turn;
    HangDetector::Wait wait;
  };

  void run(const std::stop_token& stop);
  std::optional<HangDetector::Wait> find_wait();
  void watch_errors();

  std::shared_ptr<NcclComms> comms_;
  Health& health_;
  HangDetector& detector_;
  const StreamOrder& order_;
  const ReplayMarks& replays_;
  FailureRelay& relay_;
  int device_;
  std::optional<Deadline> error_patience_;

  std::mutex mutex_;
  std::deque<Pending> pending_;
  std::optional<HangDetector::Wait> being_enqueued_;
  std::jthread thread_;
};

}  // namespace weft::cuda
