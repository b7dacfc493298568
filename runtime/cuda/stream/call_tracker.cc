#include "runtime/cuda/stream/call_tracker.h"

#include <pthread.h>

#include <condition_variable>

#include "runtime/call/call_label.h"
#include "support/signals_blocked.h"

namespace weft::cuda {
namespace {

constexpr std::chrono::milliseconds kPeriod{100};

}  // namespace

CallTracker::CallTracker(const Health& health, const StreamOrder& order, const FailureRelay& relay,
                         const ReplayMarks& replays, DeviceWords& words, int device)
    : health_(health),
      order_(order),
      relay_(relay),
      replays_(replays),
      page_(health.recorder().page()),
      meter_(page_.cuda_tallies, words) {
  std::array<char, 20> bus_id{};
  check(cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), device), "cudaDeviceGetPCIBusId");
  page_.set_gpu(bus_id.data());
  const SignalsBlocked blocked;
  thread_ = std::jthread([this, device](const std::stop_token& stop) { run(stop, device); });
}

void CallTracker::enter(const Collective& collective) {
  entered_.store(page_.cuda.enter(control::Side::cuda, entered_ + 1, collective, -1, call_label()),
                 std::memory_order_release);
}

void CallTracker::sample() {
  const std::scoped_lock lock(mutex_);
  uint64_t completed = page_.cuda_completed;
  bool is_in_next = relay_.a_kernel_stands_still() || a_replay_stands_still_;
  if (completed < entered_) {
    const Turn finished = order_.last_finished();
    completed = std::max(completed, finished.call);
    is_in_next |= order_.started(finished.number + 1).value_or(Turn{}).call > completed;
  }
  // Only now, because a kernel that gives up says so before it ends.
  if (health_.failed() || relay_.a_kernel_failed()) return;
  page_.cuda_completed = completed;
  page_.cuda_started = completed + is_in_next;
}

void CallTracker::run(const std::stop_token& stop, int device) {
  ::pthread_setname_np(::pthread_self(), "weft-calls");
  cudaSetDevice(device);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  std::optional<HangDetector::Wait> before;
  while (!never.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
    const std::optional<HangDetector::Wait> replayed = replays_.running();
    a_replay_stands_still_ = replayed && replayed == before && carries_calls(replayed->call.channel);
    before = replayed;
    sample();
    meter_.fetch();
  }
}

}  // namespace weft::cuda
