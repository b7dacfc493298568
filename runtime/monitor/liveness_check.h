// Asks after ranks on other hosts that a kernel waits for. The status page shows only this host's, and the
// network notices a death only on a connection. Thread-safe.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "runtime/monitor/control_message.h"

namespace weft {

class LivenessCheck {
 public:
  // No call has this channel, so the answers tell only of the peer's presence.
  static constexpr CallId kQuestion{.channel = Channel::cuda_replays};

  void ask_after(int peer);
  std::optional<ControlChannel::Departure> departure(int peer) const;
  // Whether it has left a question unanswered for a while.
  bool is_silent(int peer) const;

  // For the HangDetector.
  void hear(int peer, const Answer& answer);
  void serve(ControlChannel& channel);

 private:
  struct Peer {
    bool is_due = false;
    std::optional<Clock::duration> unanswered_since;
    std::optional<ControlChannel::Departure> departure;
    Clock::duration gone_since{};
  };

  mutable std::mutex mutex_;
  std::map<int, Peer> peers_;
};

}  // namespace weft
