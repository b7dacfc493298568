#include "runtime/cuda/stream/stream_hold.h"

#include <thread>

#include "runtime/monitor/control_message.h"

namespace weft::cuda {
namespace {

// Until the other ranks have the verdict, they would take this rank's garbage for data, or its exit for the
// cause. A verdict is sent to them; of an abort they learn only by asking.
constexpr Seconds kAbortIsNoticed{1};

}  // namespace

StreamHold::StreamHold(Health& health, HostWords& words, FailureHandler handler)
    : health_(health), words_(&words), handler_(handler) {
  words.release = !lasts();
}

void StreamHold::move_to(HostWords& words) {
  words.release = release();
  words_ = &words;
}

void StreamHold::expect_phases() {
  has_phases_ = true;
  release() = 0;
}

void StreamHold::watch() {
  if (is_released() || !health_.failed()) return;
  if (!peers_know_) {
    const std::optional<Failure> verdict = health_.page().verdict();
    peers_know_.emplace(!has_phases_ ? Seconds(0) : verdict ? Seconds(kVerdictTravels) : kAbortIsNoticed);
    // NCCL may have completed that call.
    if (verdict && verdict->code() == ErrorCode::mismatch && verdict->about() == Failure::About::cuda_call)
      note_failed_call();
  }
  if (!peers_know_->expired()) return;
  if (!lasts()) return release().store(1);
  if (call_failed_ && !handled_) call_handler();
}

void StreamHold::call_handler() {
  try {
    health_.throw_if_failed();
  } catch (const Failure& verdict) {
    // That may have taken long enough for an abort to come first.
    if (lasts()) handler_.call(handler_.context, verdict.what());
  }
  handled_ = true;
}

void StreamHold::await_handler() const {
  while (lasts() && call_failed_ && health_.failed() && !handled_)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace weft::cuda
