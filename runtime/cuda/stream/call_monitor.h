// Follows a communicator's calls through their streams, whichever back ends run them.
#pragma once

#include "runtime/cuda/stream/call_tracker.h"

namespace weft::cuda {

// It keeps the calls in order, shows the agent how far they have come, and passes failures between the
// kernels and the host.
class CallMonitor {
 public:
  // With `device` current.
  CallMonitor(const DeviceContext& context, int device);

  // Before the first call, if some calls will be more than one of Weft's kernels. Those cannot compare their
  // signatures or say that they wait, so the host does it for them.
  void expect_phases();
  bool has_phases() const { return has_phases_; }

  // One thread at a time calls these two, around each call. `is_kernel` if the call is one of Weft's kernels.
  // The first returns whether the stream is capturing.
  bool begin(const HangDetector::Wait& wait, bool is_kernel, cudaStream_t stream);
  void end(const HangDetector::Wait& wait, bool is_kernel, cudaStream_t stream);
  // Of the last call that was more than one kernel.
  Clock::time_point last_phases() const { return last_phases_; }

  // Makes sure that Health and the agent know of all that the GPU has done. Throws if the context has failed.
  void collect();

  HostWords& host_words() const { return *host_words_; }
  uint32_t* transfer_failed() const { return &device_words()->transfer_failed; }
  const StreamOrder& order() const { return order_; }
  // Null without an agent.
  CallMeter* meter() { return tracker_ ? &tracker_->meter() : nullptr; }
  FailureRelay& relay() { return relay_; }
  ReplayMarks& replays() { return replays_; }

 private:
  DeviceWords* device_words() const { return reinterpret_cast<DeviceWords*>(device_words_.get()); }

  Recorder& recorder_;
  std::shared_ptr<HostWords> host_words_;
  DeviceMemory device_words_;
  StreamOrder order_;
  FailureRelay relay_;
  ReplayMarks replays_;
  std::optional<CallTracker> tracker_;  // only with an agent
  bool has_phases_ = false;
  bool captures_ = false;
  Clock::time_point last_phases_;
};

}  // namespace weft::cuda
