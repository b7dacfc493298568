#include "runtime/cuda/stream/stream_order.h"

#include <algorithm>
#include <utility>

namespace weft::cuda {
namespace {

cudaError_t query(cudaEvent_t event) {
  const OutsideCaptures outside;
  return cudaEventQuery(event);
}

}  // namespace

// The numbers are written after the event and read before it, so they are never those of a later turn.
void TurnEvent::record(const Turn& turn, cudaStream_t stream) {
  check(cudaEventRecord(get(), stream), "cudaEventRecord");
  call_.store(turn.call, std::memory_order_release);
  number_.store(turn.number, std::memory_order_release);
}

std::optional<Turn> TurnEvent::passed() const {
  const Turn turn{number_, call_};
  return query(get()) == cudaSuccess ? std::optional(turn) : std::nullopt;
}

bool StreamOrder::join(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  unsigned long long id = 0;
  check(cudaStreamGetCaptureInfo(stream, &status, &id), "cudaStreamGetCaptureInfo");
  capturing_ = status != cudaStreamCaptureStatusNone;
  if (capturing_) {
    graphs_.join_capture(stream, id, last_end_);
    return true;
  }
  await_free_events();
  // Handles will not do: they are reused, and cudaStreamPerThread is one handle for many streams.
  check(cudaStreamGetId(stream, &id), "cudaStreamGetId");
  if (std::exchange(last_stream_, id) != id && last_end_ != nullptr)
    check(cudaStreamWaitEvent(stream, last_end_, 0), "cudaStreamWaitEvent");
  graphs_.join(stream);
  return false;
}

void StreamOrder::mark_start(cudaStream_t stream, uint64_t call) {
  if (!starts_.empty()) starts_[turns_ % starts_.size()].record({next_turn(), call}, stream);
}

// Were the events of a call that still waits used again, that call would lose its deadline. CUDA's own queue
// is usually full before this has to wait, but CUDA_SCALE_LAUNCH_QUEUES can make it longer.
void StreamOrder::await_free_events() const {
  const size_t stride = ends_.size() / 8;
  if (starts_.empty() || turns_ % stride != 0) return;
  const OutsideCaptures outside;
  check(cudaEventSynchronize(ends_[(turns_ + stride) % ends_.size()].get()), "cudaEventSynchronize");
}

void StreamOrder::record(cudaStream_t stream, uint64_t call) {
  if (capturing_) return graphs_.record_capture(stream);
  const Turn turn{next_turn(), call};
  TurnEvent& end = ends_[turns_ % ends_.size()];
  end.record(turn, stream);
  last_end_ = end.get();
  turns_.store(turn.number, std::memory_order_release);
  graphs_.record(stream);
}

// Calls run in order, so it bisects; but the latest comes first, since a caller has often just synchronised.
Turn StreamOrder::last_finished() const {
  uint64_t end = turns_;
  uint64_t begin = end - std::min<uint64_t>(end, ends_.size());
  Turn finished;
  for (uint64_t index = end - 1; begin < end; index = (begin + end) / 2) {
    if (const std::optional<Turn> turn = ends_[index % ends_.size()].passed()) {
      if (turn->number > finished.number) finished = *turn;
      begin = index + 1;
    } else {
      end = index;
    }
  }
  return finished;
}

std::optional<Turn> StreamOrder::started(uint64_t number) const {
  if (starts_.empty()) return std::nullopt;
  const std::optional<Turn> turn = starts_[(number - 1) % starts_.size()].passed();
  return turn && turn->number == number ? turn : std::nullopt;
}

cudaError_t StreamOrder::context_error() const {
  const cudaError_t result = query(ends_[0].get());
  return result == cudaErrorNotReady ? cudaSuccess : result;
}

}  // namespace weft::cuda
