#include "runtime/cuda/stream/replay_marks.h"

#include <algorithm>
#include <atomic>

#include "runtime/cuda/kernels/launch.h"
#include "runtime/cuda/kernels/mark_kernel.h"

namespace weft::cuda {
namespace {

constexpr uint64_t kLabels = uint64_t{1} << kMarkLabelBits;

bool is_transfer(const HangDetector::Wait& wait) { return wait.call.channel == Channel::cuda_transfers; }

}  // namespace

// In the stream itself: CUDA might run a kernel beside it only after NCCL's, which may never end.
void ReplayMarks::begin(HangDetector::Wait wait, const GraphOrder& graphs, cudaStream_t stream) {
  wait.call.sequence = 0;
  wait.in = HangDetector::Wait::In::replay;
  const bool side = is_transfer(wait);
  std::unique_lock lock(mutex_);
  if (side)
    only_peer_ = wait.is_only_peer && only_peer_.value_or(wait.peer) == wait.peer ? wait.peer : kNoCulprit;
  if (graphs.has_trailer(side)) return;
  const uint64_t label = std::ranges::find(labelled_, wait) - labelled_.begin();
  if (label == kLabels) fail(ErrorCode::unsupported, "graphs hold over {} different calls", kLabels);
  if (label == labelled_.size()) labelled_.push_back(wait);
  lock.unlock();
  launch(mark_kernel(), 1, MarkArguments{&device_->replays[side].begun, &host_.replays[side].begun, label},
         stream, {.threads = 1});
}

void ReplayMarks::end(const HangDetector::Wait& wait, GraphOrder& graphs, cudaStream_t stream) const {
  const bool side = is_transfer(wait);
  Checksum& checksum = graphs.checksum();
  if (!side) {
    for (const uint64_t word : std::bit_cast<std::array<uint64_t, 2>>(wait.call.collective))
      checksum.add(word);
  }
  const MarkArguments arguments{&device_->replays[side].ended, &host_.replays[side].ended,
                                checksum.top_bits(kMarkLabelBits), side ? nullptr : history()};
  graphs.trail(side, mark_kernel().address, &arguments, stream);
}

std::optional<HangDetector::Wait> ReplayMarks::running() const {
  for (ReplayCounts& counts : host_.replays) {
    const uint64_t begun = std::atomic_ref(counts.begun).load();
    if (begun >> kMarkLabelBits <= std::atomic_ref(counts.ended).load() >> kMarkLabelBits) continue;
    const std::scoped_lock lock(mutex_);
    HangDetector::Wait wait = labelled_[begun % kLabels];
    wait.call.sequence = begun >> kMarkLabelBits;
    wait.is_only_peer = !is_transfer(wait) || only_peer_ == wait.peer;
    return wait;
  }
  return std::nullopt;
}

void ReplayMarks::keep_history() {
  history_ = allocate_pinned(kReplaysKept * sizeof(uint64_t));
  std::fill_n(history(), kReplaysKept, 0);
}

void ReplayMarks::record_ended(const Recorder& recorder) const {
  for (uint64_t next = recorder.entered(Channel::cuda_replays) + 1;; ++next) {
    const uint64_t word = std::atomic_ref(history()[next % kReplaysKept]).load();
    if (word >> kMarkLabelBits != next) return;
    recorder.add(Channel::cuda_replays, {.root = static_cast<int32_t>(word % kLabels)});
  }
}

uint64_t ReplayMarks::collectives_begun() const {
  return std::atomic_ref(host_.replays[0].begun).load() >> kMarkLabelBits;
}

}  // namespace weft::cuda
