// One rank's calls on one communicator, on a page that its host's agent reads; and its way to the
// coordinator's verdicts, which see across communicators and into dead processes. Without an agent it only
// records.
#pragma once

#include <bit>
#include <optional>

#include "control/call_page.h"
#include "runtime/bootstrap/agent_link.h"
#include "runtime/bootstrap/roster.h"
#include "runtime/call/channel.h"

namespace weft {

// Of a communicator's timeout.
struct TimeoutOrigin {
  bool is_own = false;  // the program has given it
  std::string name = "the timeout that the program sets";
};

class Recorder {
 public:
  Recorder(AgentLink* agent, const Roster& roster, const TimeoutOrigin& timeout = {});
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  control::CallPage& page() const { return *page_; }

  // The page has only the CUDA calls outside graphs, and too few for ranks that compare them on the host.
  // After this, the next function records them all, and the replays.
  void keep_all_cuda_calls();
  // One thread at a time for each channel. Returns the call's sequence number, or 0 if it is not kept.
  uint64_t add(Channel channel, const Collective& call) const;
  // These two are for any thread, and for the channels that carry calls.
  uint64_t entered(Channel channel) const;
  // Empty if that call is still to come, or forgotten.
  std::optional<Collective> find(Channel channel, uint64_t sequence) const;

  // A call waits with this timeout. From then on, messages name what sets it.
  void note_timeout(Seconds timeout) const;
  Failure with_timeout_name(const Failure& failure) const;

  // Null without one.
  AgentLink* agent() const { return agent_; }
  uint64_t communicator() const { return communicator_; }
  int rank() const { return rank_; }

  // The watchdog's round: shows that this process runs, and returns the verdict if one has come.
  std::optional<Failure> watch() const;
  // The coordinator's verdict on what this rank has seen or, if none comes in a few seconds, that itself.
  Failure explain(const Failure& seen) const;
  // Whom the coordinator finds a pending call to wait for. Unset if nobody, or if it does not say.
  std::optional<Failure> inquire() const;

 private:
  // More than a thread can enqueue between two rounds of the watchdog.
  using LongRing = control::CallRing<1 << 14>;

  LongRing* long_ring(Channel channel) const;
  std::optional<Failure> verdict(Seconds limit) const;

  AgentLink* agent_;
  uint64_t communicator_;
  int rank_;
  TimeoutOrigin timeout_;
  control::MappedCallPage page_;
  std::atomic<LongRing*> long_rings_ = nullptr;  // owns two: of calls, and of replays
};

}  // namespace weft
