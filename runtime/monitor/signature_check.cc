#include "runtime/monitor/signature_check.h"

namespace weft {

Signatures SignatureCheck::next_batch() {
  const uint64_t entered = recorder_.entered(channel_);
  while (sent_ < entered && !recorder_.find(channel_, sent_ + 1)) ++sent_;
  Signatures batch{channel_, sent_ + 1};
  for (; batch.calls.size() < ControlChannel::kMostCallsInAMessage; ++sent_) {
    const std::optional<Collective> call = recorder_.find(channel_, sent_ + 1);
    if (!call) break;
    batch.calls.push_back(*call);
  }
  return batch;
}

void SignatureCheck::receive(const Signatures& batch) {
  uint64_t sequence = batch.first;
  for (const Collective& call : batch.calls) ahead_.push_back({sequence++, call, channel_});
}

std::optional<std::pair<CallId, CallId>> SignatureCheck::find_difference() {
  while (!ahead_.empty() && ahead_.front().sequence <= recorder_.entered(channel_)) {
    const CallId theirs = ahead_.front();
    ahead_.pop_front();
    const Collective mine = recorder_.find(channel_, theirs.sequence).value_or(theirs.collective);
    if (mine != theirs.collective) return std::pair(CallId{theirs.sequence, mine, channel_}, theirs);
  }
  return std::nullopt;
}

}  // namespace weft
