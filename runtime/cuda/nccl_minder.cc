#include "runtime/cuda/nccl_minder.h"

#include <pthread.h>

#include <condition_variable>

#include "runtime/watchdog.h"
#include "support/signals_blocked.h"
#include "transport/cuda_calls.h"

namespace weft::cuda {

NcclMinder::NcclMinder(std::shared_ptr<NcclComms> comms, Health& health, Inquiry& inquiry, StreamOrder& order,
                       int device)
    : comms_(std::move(comms)), health_(health), inquiry_(inquiry), order_(order), device_(device) {
  const SignalsBlocked blocked;
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

NcclMinder::~NcclMinder() {
  thread_ = {};
  inquiry_.set_device_wait(std::nullopt);
  health_.failed() ? comms_->abort() : comms_->destroy();
}

void NcclMinder::note(const Latest& latest) {
  const std::scoped_lock lock(mutex_);
  latest_ = {latest.wait, latest.inside_nccl, latest.captured || latest_.captured};
}

void NcclMinder::run(const std::stop_token& stop) {
  ::pthread_setname_np(::pthread_self(), "weft-nccl");
  cudaSetDevice(device_);
  const OutsideCaptures outside;

  std::condition_variable_any never;
  while (!health_.failed()) {
    watch_progress();
    watch_errors();
    std::unique_lock lock(mutex_);
    if (never.wait_for(lock, stop, Watchdog::kPeriod, [&] { return stop.stop_requested(); })) return;
  }
  // A caller that stays inside NCCL is waiting for a peer, and only the abort can free it.
  const std::unique_lock lock(use_, std::chrono::milliseconds(250));
  comms_->abort();
}

void NcclMinder::watch_progress() {
  const Latest latest = (static_cast<void>(std::scoped_lock(mutex_)), latest_);
  const bool moves = order_.has_caught_up() && !(latest.inside_nccl && latest.wait == marked_);
  if (moves) marked_ = latest.wait;
  Inquiry::Wait wait = marked_;
  wait.in = moves ? Inquiry::Wait::In::replay : Inquiry::Wait::In::nccl;
  const bool may_wait = wait.call.sequence > 0 && (!moves || latest.captured);
  inquiry_.set_device_wait(may_wait ? std::optional(wait) : std::nullopt);
}

// NCCL notices a dead peer too, but the Inquiry can name it.
void NcclMinder::watch_errors() {
  try {
    comms_->throw_if_failed();
  } catch (const Failure& failure) {
    if (!error_patience_) error_patience_.emplace(Seconds(1));
    if (error_patience_->expired())
      health_.record({failure.code(), fmt::format("{}: {}", health_.me().describe(), failure.what())});
  }
}

}  // namespace weft::cuda
