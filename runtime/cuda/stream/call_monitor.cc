#include "runtime/cuda/stream/call_monitor.h"

namespace weft::cuda {
namespace {

// A single rank runs no kernel that waits, and takes no memory from CUDA until it must.
bool has_peers(const DeviceContext& context) { return context.health.roster().size() > 1; }

std::shared_ptr<HostWords> make_host_words(bool is_pinned) {
  if (!is_pinned) return std::make_shared<HostWords>();
  const std::shared_ptr<std::byte> memory = allocate_pinned(sizeof(HostWords));
  return {memory, new (memory.get()) HostWords{}};
}

}  // namespace

CallMonitor::CallMonitor(const DeviceContext& context, int device)
    : recorder_(context.recorder),
      host_words_(make_host_words(has_peers(context))),
      device_words_(has_peers(context)
                        ? copy_to_device(std::as_bytes(std::span<const DeviceWords>({DeviceWords{}})))
                        : nullptr),
      order_(has_peers(context) ? StreamOrder::kCallsInFlight : 1),
      relay_(context.health, context.detector.liveness(), *host_words_, context.failure_handler),
      replays_(*host_words_, device_words()) {
  if (recorder_.agent() != nullptr)
    tracker_.emplace(context.health, order_, relay_, replays_, *device_words(), device);
}

void CallMonitor::expect_phases() {
  if (std::exchange(has_phases_, true)) return;
  recorder_.keep_all_cuda_calls();
  order_.keep_starts();
  relay_.expect_phases();
}

bool CallMonitor::begin(const HangDetector::Wait& wait, bool is_kernel, cudaStream_t stream) {
  captures_ = order_.join(stream);
  if (tracker_ && !captures_ && carries_calls(wait.call.channel)) tracker_->enter(wait.call.collective);
  if (is_kernel) return captures_;
  captures_ ? replays_.begin(wait, order_.graphs(), stream)
            : order_.mark_start(stream, tracker_ ? tracker_->entered() : 0);
  return captures_;
}

void CallMonitor::end(const HangDetector::Wait& wait, bool is_kernel, cudaStream_t stream) {
  if (!is_kernel && captures_) replays_.end(wait, order_.graphs(), stream);
  if (!is_kernel) last_phases_ = Clock::now();
  order_.record(stream, tracker_ ? tracker_->entered() : 0);
}

void CallMonitor::collect() {
  if (tracker_) tracker_->sample();  // what the caller confirms counts in a shrink
  relay_.collect();
  check(order_.context_error(), "a query");
}

}  // namespace weft::cuda
