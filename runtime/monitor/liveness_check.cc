#include "runtime/monitor/liveness_check.h"

#include <utility>

namespace weft {

void LivenessCheck::ask_after(int peer) {
  const std::scoped_lock lock(mutex_);
  peers_[peer].is_due = true;
}

std::optional<ControlChannel::Departure> LivenessCheck::departure(int peer) const {
  const std::scoped_lock lock(mutex_);
  const auto found = peers_.find(peer);
  if (found == peers_.end() || running_time() - found->second.gone_since < kVerdictTravels)
    return std::nullopt;
  return found->second.departure;
}

bool LivenessCheck::is_silent(int peer) const {
  const std::scoped_lock lock(mutex_);
  const auto found = peers_.find(peer);
  if (found == peers_.end()) return false;
  const std::optional<Clock::duration>& since = found->second.unanswered_since;
  return since && running_time() - *since > kSilentAfter;
}

void LivenessCheck::hear(int peer, const Answer& answer) {
  const std::scoped_lock lock(mutex_);
  const auto found = peers_.find(peer);
  if (found == peers_.end()) return;
  Peer& known = found->second;
  known.unanswered_since.reset();
  if (answer.presence != Presence::aborted) return;
  if (!known.departure) known.gone_since = running_time();
  known.departure = {Presence::aborted};
}

void LivenessCheck::serve(ControlChannel& channel) {
  const std::scoped_lock lock(mutex_);
  for (auto& [rank, peer] : peers_) {
    if (peer.departure) continue;
    peer.departure = channel.departure(rank);
    peer.gone_since = running_time();
    if (peer.departure || !std::exchange(peer.is_due, false) || peer.unanswered_since) continue;
    channel.send(rank, Question{kQuestion});
    peer.unanswered_since = running_time();
  }
}

}  // namespace weft
