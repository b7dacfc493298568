#pragma once

#include "control/messages.h"
#include "launcher/agent/usage_history.h"
#include "launcher/job_state.h"

namespace weft::launcher {

// An agent's view of one rank of one communicator, through its page.
class WatchedRank {
 public:
  WatchedRank(int process, const control::Open& open, const FileDescriptor& page);

  // With up to `calls` of each ring, and the oldest unfinished CUDA call.
  Member read(int calls);

  // True when a call has stood still for 1 s, and again at growing intervals.
  bool stall_is_due();
  void note_verdict();
  void sample_usage() { history_.sample(*page_); }

  Clock::time_point heartbeat() const { return page_->heartbeat; }
  std::string gpu() const { return page_->gpu(); }
  // When it joined, or last completed a host call.
  int64_t active_ns() const;

 private:
  Progress cuda_progress();

  control::MappedCallPage page_;
  Member member_;  // what does not come from the page
  UsageHistory history_;
  int64_t opened_ns_ = now_ns();
  // The GPU writes no times, so its waits are timed from here.
  std::pair<uint64_t, bool> cuda_seen_;
  Clock::duration cuda_moved_ = running_time();
  Seconds last_stall_{0};
};

}  // namespace weft::launcher
