// A barrier between one block and the same block of each peer.
#pragma once

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

struct Everyone {
  __device__ bool operator()(int /*peer*/) const { return true; }
};

// For one warp. What a block did before the __syncthreads() ahead of arrive() comes before what its peers do
// after the __syncthreads() behind their await(). Steps count up from 1 under each call's flag.
//
// `block` is a block of the plan. On a crowded GPU a launch has fewer, and each of them stands for
// several, so that ranks need not launch alike.
class PeerBarrier {
 public:
  __device__ PeerBarrier(const TeamView& team, uint32_t flag, int block)
      : team_(team), flag_(flag), block_(block) {}

  __device__ void arrive(uint32_t step) const {
    fence();
    arrive_unfenced(step);
  }
  // For a block that has written nothing for its peers, and has used what it has read.
  __device__ void arrive_unfenced(uint32_t step) const {
#pragma unroll 1
    for (int peer = threadIdx.x % kWarp; peer < team_.ranks; peer += kWarp)
      store_relaxed(&team_.workspace(peer).steps[block_][team_.rank], uint64_t{flag_} << 32 | step);
  }

  __device__ bool has_arrived(int peer, uint32_t step) const {
    const uint64_t seen = load_acquire(&team_.mine().steps[block_][peer]);
    return seen >> 32 == flag_ && static_cast<uint32_t>(seen) >= step;
  }
  // `wait(peer)` is for a peer that has not arrived soon.
  template <class Wait, class TakesPart = Everyone>
  __device__ void await(uint32_t step, const Wait& wait, const TakesPart& takes_part = {}) const {
#pragma unroll 1
    for (int peer = threadIdx.x % kWarp; peer < team_.ranks; peer += kWarp) {
      if (!takes_part(peer)) continue;
      int polls = 0;
#pragma unroll 1
      while (polls < kEagerPolls && !has_arrived(peer, step)) ++polls;
      if (polls == kEagerPolls) wait(peer);
    }
    __syncwarp();
  }

  // Around the use of the peers' own buffers. A peer that fails hands its buffer back to its caller. It says
  // so and then looks for claims, while this claims and then looks, so one sees the other. In place of a
  // fence in every call, the peer waits kClaimTravelsNs before it looks. An arrival ends the claim too.
  static constexpr uint64_t kClaimTravelsNs = 2'000'000;
  __device__ void claim() const { tell_claim(flag_); }
  __device__ void withdraw_claim() const {
    fence();
    tell_claim(0);
  }
  // Whether the peers' blocks are all running.
  __device__ bool all_have_claimed() const {
    bool all = true;
#pragma unroll 1
    for (int peer = threadIdx.x % kWarp; peer < team_.ranks; peer += kWarp) all &= has_claimed(peer);
    return __all_sync(~0U, all);
  }
  // For any thread.
  __device__ bool is_claimed_by(int peer) const {
    return has_claimed(peer) && load_acquire(&team_.mine().steps[block_][peer]) >> 32 != flag_;
  }

 private:
  __device__ bool has_claimed(int peer) const {
    return load_relaxed(&team_.mine().claims[block_][peer]) == flag_;
  }

  __device__ void tell_claim(uint32_t word) const {
#pragma unroll 1
    for (int peer = threadIdx.x % kWarp; peer < team_.ranks; peer += kWarp)
      store_relaxed(&team_.workspace(peer).claims[block_][team_.rank], word);
  }

  const TeamView& team_;
  uint32_t flag_;
  int block_;
};

}  // namespace weft::cuda
