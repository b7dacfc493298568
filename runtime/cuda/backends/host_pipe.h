// A pipe whose counts are in pinned memory, and the host's end of it. This class is a view.
#pragma once

#include <atomic>
#include <cstring>

#include "runtime/cuda/kernels/primitives/pipe.h"

namespace weft::cuda {

class HostPipe {
 public:
  static constexpr size_t kEndsBytes = 2 * kMaxPipeLanes * sizeof(PipeEnd);
  static constexpr size_t bytes_for(int lanes, size_t slot_bytes) { return lanes * kPipeSlots * slot_bytes; }

  HostPipe(std::byte* ends, std::byte* slots, int lanes, size_t slot_bytes)
      : ends_(ends), slots_(slots), lanes_(lanes), slot_bytes_(slot_bytes) {
    std::memset(ends, 0, kEndsBytes);
  }
  // With the slots behind the ends.
  HostPipe(std::byte* memory, int lanes, size_t slot_bytes)
      : HostPipe(memory, memory + kEndsBytes, lanes, slot_bytes) {}

  // The GPU's end.
  Move move(bool sends, std::byte* buffer, size_t row_bytes, int rows, DataType type) const {
    return {buffer, row_bytes, gpu_ends(), host_ends(), slots_, rows, -1, -1, sends, type};
  }

  // The chunk that the GPU sends, or the room for the one that it receives. Null if that is not ready.
  // `held` are the lane's earlier slots that have not been passed on.
  std::byte* slot(size_t chunk, bool gpu_sends, size_t held = 0) const {
    const auto lane = static_cast<int>(chunk % lanes_);
    PipeEnd& end = host_ends()[lane];
    const uint64_t own = end.own_count + held;
    const uint64_t peer = std::atomic_ref(end.peer_count).load(std::memory_order_acquire);
    if (gpu_sends ? peer == own : own - peer == kPipeSlots) return nullptr;
    return slots_ + slot_offset(lane, own, slot_bytes_);
  }

  void pass_on(size_t chunk) const {
    const size_t lane = chunk % lanes_;
    std::atomic_ref(gpu_ends()[lane].peer_count)
        .store(++host_ends()[lane].own_count, std::memory_order_release);
  }

 private:
  PipeEnd* gpu_ends() const { return reinterpret_cast<PipeEnd*>(ends_); }
  PipeEnd* host_ends() const { return gpu_ends() + kMaxPipeLanes; }

  std::byte* ends_;
  std::byte* slots_;
  int lanes_;
  size_t slot_bytes_;
};

}  // namespace weft::cuda
