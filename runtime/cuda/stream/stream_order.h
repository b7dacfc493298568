// Keeps calls in the order of issue, and knows how far the GPU has come through them.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "runtime/cuda/stream/graph_order.h"

namespace weft::cuda {

// A place in the order of the calls outside graphs.
struct Turn {
  uint64_t number = 0;  // from 1
  uint64_t call = 0;    // as given by the caller, and never less than that of an earlier turn
};

// An event, and the turn that it was last recorded for. Another thread may ask at any time.
class TurnEvent {
 public:
  cudaEvent_t get() const { return event_.get(); }
  void record(const Turn& turn, cudaStream_t stream);
  // That turn if the stream has passed the event. Does not wait.
  std::optional<Turn> passed() const;

 private:
  Event event_ = make_event();
  std::atomic<uint64_t> number_ = 0;
  std::atomic<uint64_t> call_ = 0;
};

// The order holds for any mix of streams and graphs. An event is recorded after every call, not only when the
// stream changes, because by then the caller may have destroyed the old stream.
class StreamOrder {
 public:
  // About as many launches as CUDA queues before it blocks the caller.
  static constexpr size_t kCallsInFlight = 1024;

  // The more events it takes in turn, the further behind the caller last_finished() can see.
  StreamOrder() : StreamOrder(1) {}
  explicit StreamOrder(size_t events) : ends_(events) {}
  // Before the first call, if some will not begin with one of Weft's kernels.
  void keep_starts() { starts_ = std::vector<TurnEvent>(ends_.size()); }

  // One thread at a time calls these, around each call. The first returns whether the stream is capturing.
  bool join(cudaStream_t stream);
  // NCCL's kernels cannot say that they wait, so an event ahead of them says that they have been reached.
  void mark_start(cudaStream_t stream, uint64_t call);
  void record(cudaStream_t stream, uint64_t call = 0);
  GraphOrder& graphs() { return graphs_; }
  uint64_t next_turn() const { return turns_ + 1; }

  // The rest is for any thread, and does not wait. This is the latest turn that is known to have run.
  Turn last_finished() const;
  // That turn, if its start was marked and has been reached.
  std::optional<Turn> started(uint64_t number) const;
  // cudaSuccess, or the fatal error of the context.
  cudaError_t context_error() const;

 private:
  void await_free_events() const;

  std::vector<TurnEvent> starts_;
  std::vector<TurnEvent> ends_;
  std::atomic<uint64_t> turns_ = 0;
  cudaEvent_t last_end_ = nullptr;
  unsigned long long last_stream_ = 0;
  GraphOrder graphs_;
  bool capturing_ = false;
};

}  // namespace weft::cuda
