#include "runtime/progress/transfer_waits.h"

#include <algorithm>

namespace weft {

void TransferWaits::block(const Transfers& transfers) {
  const std::scoped_lock lock(mutex_);
  waits_[transfers] = {.transfers = transfers, .is_blocking = true};
}

void TransferWaits::poll(const Transfers& transfers, uint64_t call_epoch, Seconds patience) {
  const std::scoped_lock lock(mutex_);
  const bool goes_on = std::exchange(transfers->epoch_at_last_poll_, call_epoch) == call_epoch;
  if (!goes_on && patience == Seconds(0)) {
    if (const auto found = waits_.find(transfers); found != waits_.end()) found->second.is_over = true;
    return;
  }
  Wait& wait = waits_.try_emplace(transfers, Wait{transfers}).first->second;
  if (!goes_on || wait.is_over || wait.patience != patience)
    wait = {.transfers = transfers, .patience = patience};
  wait.is_renewed = true;
  wait.polled = running_time();
}

void TransferWaits::forget(const Transfers& transfers) {
  const std::scoped_lock lock(mutex_);
  waits_.erase(transfers);
}

std::vector<TransferWaits::Wait> TransferWaits::look() {
  const std::scoped_lock lock(mutex_);
  const Clock::duration now = running_time();
  std::vector<Wait> seen;
  for (auto entry = waits_.begin(); entry != waits_.end();) {
    Wait& wait = entry->second;
    wait.is_over |=
        wait.transfers->finished() || (!wait.is_blocking && now - wait.polled > kLongestPollingPeriod);
    seen.push_back(wait);
    wait.is_new = false;
    wait.is_renewed = wait.is_blocking;
    entry = wait.is_over ? waits_.erase(entry) : std::next(entry);
  }
  return seen;
}

bool TransferWaits::has_blocking_wait() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(
      waits_, [](const auto& entry) { return entry.second.is_blocking && !entry.first->finished(); });
}

}  // namespace weft
