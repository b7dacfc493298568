#include "runtime/inquiry/audit.h"

#include "support/local_socket.h"

namespace weft {

Audit::Batch Audit::next_batch(size_t most_bytes) {
  const uint64_t entered = log_.entered();
  while (sent_ < entered && !log_.find(sent_ + 1)) ++sent_;
  Batch batch{sent_ + 1};
  for (; batch.calls.size() + sizeof(Collective) <= most_bytes; ++sent_) {
    const std::optional<Collective> call = log_.find(sent_ + 1);
    if (!call) break;
    batch.calls += to_bytes(*call);
  }
  return batch;
}

void Audit::receive(const Batch& batch) {
  uint64_t sequence = batch.first;
  for (std::string_view rest = batch.calls; !rest.empty(); rest.remove_prefix(sizeof(Collective)))
    ahead_.push_back({sequence++, from_bytes<Collective>(rest), channel_});
}

std::optional<CallId> Audit::find_difference() {
  while (!ahead_.empty() && ahead_.front().sequence <= log_.entered()) {
    const CallId theirs = ahead_.front();
    ahead_.pop_front();
    if (log_.find(theirs.sequence).value_or(theirs.collective) != theirs.collective) return theirs;
  }
  return std::nullopt;
}

}  // namespace weft
