// Counts and times a communicator's CUDA calls, for its agent.
#pragma once

#include <span>

#include "collectives/plan.h"
#include "control/tallies.h"
#include "runtime/cuda/kernels/primitives/workspace.h"
#include "runtime/cuda/stream/stream_order.h"

namespace weft::cuda {

// A call that is one of Weft's kernels times itself. Any other is timed by a kernel before it and one after,
// unless it is so short that those would slow it: then the host only counts it.
class CallMeter {
 public:
  struct Entry {
    CollectiveKind kind;
    std::string_view algorithm;
    size_t bytes;
    bool is_long;  // alike on all ranks
  };

  // With the device current.
  CallMeter(control::Tallies& tallies, DeviceWords& words);

  // One thread at a time calls these, around each call. The first returns what its kernel is to be given.
  Metering begin(const Entry& entry, bool is_kernel, cudaStream_t stream);
  void end(cudaStream_t stream);
  void count(const Entry& entry) { tallies_.row(entry.kind, entry.algorithm, false).add(entry.bytes, 0); }

  // For one other thread, now and then. It shows what the last call has fetched, and does not wait.
  void fetch();

 private:
  control::Tallies& tallies_;
  DeviceWords& words_;
  Metering timed_{};  // by the stopwatch
  PinnedMemory copy_;
  Stream stream_;
  TurnEvent copied_;
};

}  // namespace weft::cuda
