// A barrier between one block and the same block of each peer.
#pragma once

#include "runtime/cuda/kernels/primitives/memory_ops.cuh"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// For one warp. What a block did before the __syncthreads() ahead of arrive() comes before what its peers do
// after the __syncthreads() behind their await(). Steps count up from 1 under each call's flag.
class PeerBarrier {
 public:
  __device__ PeerBarrier(const TeamView& team, uint32_t flag) : team_(team), flag_(flag) {}

  __device__ void arrive(uint32_t step) const {
    fence();
    tell_peers(uint64_t{flag_} << 32 | step);
  }

  // `wait` is given a function for bounded_wait().
  template <class Wait>
  __device__ void await(uint32_t step, const Wait& wait) const {
    for (int peer = threadIdx.x % kWarp; peer < team_.ranks; peer += kWarp) {
      wait([&] {
        const uint64_t seen = load_acquire(&team_.mine().steps[blockIdx.x][peer]);
        return seen >> 32 == flag_ && static_cast<uint32_t>(seen) >= step ? kNobody : peer;
      });
    }
    __syncwarp();
  }

  // Around writes to the peers' own buffers. A peer that fails hands its buffer back to its caller. It says
  // so and then looks for claims, while this claims and then looks, so one sees the other. The block's next
  // arrival ends the claim too.
  __device__ void claim_outputs() const {
    tell_peers(claim());
    full_fence();
  }
  __device__ void withdraw_claim() const {
    fence();
    tell_peers(0);
  }
  // For any thread.
  __device__ bool is_claimed_by(int block, int peer) const {
    return load_acquire(&team_.mine().steps[block][peer]) == claim();
  }

 private:
  __device__ uint64_t claim() const { return uint64_t{flag_} << 32; }

  __device__ void tell_peers(uint64_t word) const {
    for (int peer = threadIdx.x % kWarp; peer < team_.ranks; peer += kWarp)
      store_relaxed(&team_.workspace(peer).steps[blockIdx.x][team_.rank], word);
  }

  const TeamView& team_;
  uint32_t flag_;
};

}  // namespace weft::cuda
