// Shows the host whether a replayed graph is among its calls, where those are more than one kernel of Weft's.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "runtime/cuda/kernels/primitives/workspace.h"
#include "runtime/cuda/stream/graph_order.h"
#include "runtime/monitor/hang_detector.h"

namespace weft::cuda {

// Events will not do, because each shows only the latest of the replays that are queued. So tiny kernels
// count the replays that have reached their first call, and those that have passed their last. Marks around
// each call would make a short one of NCCL's half as long again. Collectives, which all ranks replay alike,
// are counted apart from transfers.
class ReplayMarks {
 public:
  ReplayMarks(HostWords& host, DeviceWords* device) : host_(host), device_(device) {}

  // One thread at a time calls these two, around a call that is being captured.
  void begin(HangDetector::Wait wait, const GraphOrder& graphs, cudaStream_t stream);
  void end(const HangDetector::Wait& wait, GraphOrder& graphs, cudaStream_t stream) const;

  // For any thread. The first call of a replay that has not passed its last. Its number is the replay's.
  std::optional<HangDetector::Wait> running() const;
  uint64_t collectives_begun() const;
  // Before the first call. The next function then records the checksums of the replays that have passed their
  // last collective since it was last called. It is for one thread.
  void keep_history();
  void record_ended(const Recorder& recorder) const;

 private:
  uint64_t* history() const { return reinterpret_cast<uint64_t*>(history_.get()); }

  HostWords& host_;
  DeviceWords* device_;
  PinnedMemory history_;  // the latest end marks of collectives
  mutable std::mutex mutex_;
  std::vector<HangDetector::Wait> labelled_;
  std::optional<int> only_peer_;  // of all captured transfers; kNoCulprit if they have several
};

}  // namespace weft::cuda
