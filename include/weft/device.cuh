// What a kernel of your own needs to work with its peers' kernels. See docs/device.md.
#pragma once

#include <weft/device.h>
#include <weft/device/wait.cuh>

namespace weft::device {

// The address in that rank's part that corresponds to the one which `buffer` was made from.
template <class T>
__device__ T* peer_pointer(const weft_peer_buffer& buffer, int rank) {
  return reinterpret_cast<T*>(static_cast<char*>(detail::load_relaxed(buffer.device_parts + rank)) +
                              buffer.offset);
}

// All threads of a block call signal(), wait() and barrier() together. Signals are counted for each slot and
// pair of ranks, from one kernel to the next. On a rank, only one block at a time may use a slot with a peer.
class Team {
 public:
  __device__ explicit Team(const weft_device_team& team)
      : first_(static_cast<char*>(team.first_signals)),
        stride_(team.stride),
        watch_(*static_cast<detail::Watch*>(team.watch)),
        rank_(team.rank),
        size_(team.size) {}

  __device__ int rank() const { return rank_; }
  __device__ int size() const { return size_; }

  // What the block has written so far is visible to the block that waits for this signal.
  __device__ void signal(int peer, int slot) const {
    __syncthreads();
    if (thread() == 0) send(peer, slot);
  }

  // Waits for that peer's next signal. False if the communicator has failed; the kernel should then return.
  [[nodiscard]] __device__ bool wait(int peer, int slot) const {
    return __syncthreads_and(thread() != 0 || take(peer, slot));
  }

  // Signals every rank, and waits for each. False as for wait().
  [[nodiscard]] __device__ bool barrier(int slot) const {
    __syncthreads();
    for (int peer = thread(); peer < size_; peer += threads()) send(peer, slot);
    bool all_came = true;
    for (int peer = thread(); peer < size_ && all_came; peer += threads()) all_came = take(peer, slot);
    return __syncthreads_and(all_came);
  }

 private:
  __device__ static int thread() {
    return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  }
  __device__ static int threads() { return blockDim.x * blockDim.y * blockDim.z; }

  __device__ uint32_t* failure_word() const { return reinterpret_cast<uint32_t*>(first_ + rank_ * stride_); }
  __device__ detail::Signals& signals(int owner, int slot, int peer) const {
    return reinterpret_cast<detail::Signals*>(first_ + owner * stride_)[1 + slot * size_ + peer];
  }

  __device__ bool can_go_on(int peer, int slot) const {
    if (peer < 0 || peer >= size_ || slot < 0 || slot >= WEFT_DEVICE_SLOTS)
      return stop(detail::StopReason::out_of_range, peer, slot);
    return detail::load_relaxed(failure_word()) == 0;
  }

  // A rank that has failed signals no more, or its peers would take its garbage for data.
  __device__ void send(int peer, int slot) const {
    if (!can_go_on(peer, slot)) return;
    detail::store_release(&signals(peer, slot, rank_).arrived, count_up(signals(rank_, slot, peer).sent));
  }

  __device__ bool take(int peer, int slot) const {
    if (!can_go_on(peer, slot)) return false;
    detail::Signals& mine = signals(rank_, slot, peer);
    const uint64_t count = count_up(mine.taken);
    detail::WaitClock clock;
    const detail::Stop end = detail::bounded_wait(
        [&] { return detail::load_acquire(&mine.arrived) >= count ? detail::kNobody : peer; },
        [&](int) {
          return detail::load_relaxed(failure_word()) != 0
                     ? detail::StopReason::aborted
                     : clock.reason_to_stop(watch_, peer, detail::kPresentTimeout);
        });
    return end.reason == detail::StopReason::none || stop(end.reason, peer, slot);
  }

  __device__ static uint64_t count_up(uint64_t& counter) {
    const uint64_t count = detail::load_relaxed(&counter) + 1;
    detail::store_relaxed(&counter, count);
    return count;
  }

  __device__ bool stop(detail::StopReason reason, int peer, int slot) const {
    if (atomicExch(failure_word(), 1) != 0) return false;
    detail::publish(watch_.signal_failure, {static_cast<uint32_t>(reason), peer, slot});
    detail::await_release(watch_);
    return false;
  }

  char* first_;
  size_t stride_;
  detail::Watch& watch_;
  int rank_;
  int size_;
};

}  // namespace weft::device
