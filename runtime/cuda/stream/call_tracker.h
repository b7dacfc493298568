// Shows the agent which CUDA calls have been enqueued, reached by their stream, and completed.
#pragma once

#include <thread>

#include "runtime/cuda/stream/call_meter.h"
#include "runtime/cuda/stream/failure_relay.h"
#include "runtime/cuda/stream/replay_marks.h"
#include "runtime/cuda/stream/stream_order.h"

namespace weft::cuda {

// A write from every kernel to host memory would cost the smallest calls a trip over PCIe. So a thread
// samples the events that StreamOrder records anyway, and a kernel speaks only once it has waited long. It is
// not the watchdog, because that must never wait for CUDA.
class CallTracker {
 public:
  // With `device` current.
  CallTracker(const Health& health, const StreamOrder& order, const FailureRelay& relay,
              const ReplayMarks& replays, DeviceWords& words, int device);

  // One thread at a time calls this, before it enqueues a collective outside a graph.
  void enter(const Collective& collective);
  uint64_t entered() const { return entered_; }
  CallMeter& meter() { return meter_; }

  // Does not wait. After a failure the records stay as they were, though the streams drain.
  void sample();

 private:
  void run(const std::stop_token& stop, int device);

  const Health& health_;
  const StreamOrder& order_;
  const FailureRelay& relay_;
  const ReplayMarks& replays_;
  control::CallPage& page_;
  CallMeter meter_;
  std::atomic<uint64_t> entered_ = 0;
  std::atomic<bool> a_replay_stands_still_ = false;
  std::mutex mutex_;
  std::jthread thread_;
};

}  // namespace weft::cuda
