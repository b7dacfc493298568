#include "runtime/cuda/backends/nccl_watchdog.h"

#include <pthread.h>

#include <condition_variable>

#include "runtime/monitor/watchdog.h"
#include "support/signals_blocked.h"
#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

NcclWatchdog::NcclWatchdog(std::shared_ptr<NcclComms> comms, const DeviceContext& context,
                           CallMonitor& monitor, int device)
    : comms_(std::move(comms)),
      health_(context.health),
      detector_(context.detector),
      order_(monitor.order()),
      replays_(monitor.replays()),
      relay_(monitor.relay()),
      device_(device) {
  const SignalsBlocked blocked;
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

NcclWatchdog::~NcclWatchdog() {
  thread_ = {};
  detector_.set_device_wait(std::nullopt);
  health_.failed() ? comms_->abort() : comms_->destroy();
}

void NcclWatchdog::enter(HangDetector::Wait wait, uint64_t turn) {
  wait.in = HangDetector::Wait::In::nccl;
  wait.timeout = health_.timeout();
  const std::scoped_lock lock(mutex_);
  being_enqueued_ = wait;
  if (turn != 0) pending_.push_back({turn, wait});
}

void NcclWatchdog::leave() {
  const std::scoped_lock lock(mutex_);
  being_enqueued_.reset();
}

void NcclWatchdog::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "weft-nccl");
  cudaSetDevice(device_);
  const OutsideCaptures outside;

  StreamHold& hold = relay_.hold();
  std::condition_variable_any never;
  while (!hold.is_released()) {
    const bool failed = health_.failed();
    const std::optional<HangDetector::Wait> wait = find_wait();
    detector_.set_device_wait(wait);
    if (!failed) watch_errors();

    std::unique_lock lock(mutex_);
    if (failed && (wait || !pending_.empty())) hold.note_failed_call();
    if (never.wait_for(lock, stop, Watchdog::kPeriod, [&] { return stop.stop_requested(); })) return;
  }
  comms_->abort();
}

// A call has no deadline while its stream has not reached it. NCCL's proxy can fail before that, though, and
// the HangDetector must then know whom to ask.
std::optional<HangDetector::Wait> NcclWatchdog::find_wait() {
  const uint64_t finished = order_.last_finished().number;
  const bool is_in_next = order_.started(finished + 1).has_value();
  const std::optional<HangDetector::Wait> replayed = replays_.running();
  const std::scoped_lock lock(mutex_);
  while (!pending_.empty() && pending_.front().turn <= finished) pending_.pop_front();
  if (replayed) return replayed;
  if (!pending_.empty() && (is_in_next || error_patience_ || relay_.a_kernel_stands_still()))
    return pending_.front().wait;
  // NCCL connects two ranks at their first use, and the caller waits for that. Behind earlier calls it may
  // only be waiting for room in CUDA's queue.
  return pending_.size() <= 1 ? being_enqueued_ : std::nullopt;
}

// NCCL notices a dead peer too, but the HangDetector can name it.
void NcclWatchdog::watch_errors() {
  try {
    comms_->throw_if_failed();
  } catch (const Failure& failure) {
    if (!error_patience_) error_patience_.emplace(Seconds(1));
    if (error_patience_->expired()) health_.record(failure);
  }
}

}  // namespace weft::cuda
