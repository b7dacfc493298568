// A call in the ranks' own buffers. Each rank reads its part of every input, and sums or copies that to its
// output; in an all-reduce it writes to every output. The headers open the call, and one barrier closes it.
#pragma once

#include "runtime/cuda/kernels/primitives/block_copy.cuh"
#include "runtime/cuda/kernels/primitives/block_fold.cuh"
#include "runtime/cuda/kernels/primitives/peer_pointer.cuh"
#include "runtime/cuda/kernels/zero_copy.h"

namespace weft::cuda {

// Every thread must make each call together. A block has at least two warps.
class ZeroCopy {
 public:
  // Before the previous kernel has ended.
  __device__ ZeroCopy(const ZeroCopyArguments& arguments, const TeamView& team, const Call& call)
      : arguments_(arguments), team_(team), call_(call) {
    if (!arguments.is_possible()) return;
#pragma unroll 1
    for (int rank = threadIdx.x; rank < team.ranks; rank += blockDim.x)
      peers()[rank] = {peer_pointer(arguments.in_parts, rank), peer_pointer(arguments.out_parts, rank)};
#pragma unroll 1
    for (int at = (blockIdx.x * blockDim.x + threadIdx.x) * 128; at < arguments.prefetched_bytes; at += gridDim.x * blockDim.x * 128)
      prefetch(call.in + at);
  }

  // In place of the headers' announce(). Returns whether all ranks' buffers are shared; the call may also have
  // failed.
  __device__ bool meet(CallBlock& block, const HeaderExchange& headers) {
    headers.announce(block);
    claim(block, blockIdx.x);
    if (headers.meet(block, [] { return true; })) {
      bool agree = true;
      bool aligned = pushes() || is_aligned(call_.out, 16);
#pragma unroll 1
      for (int rank = threadIdx.x; rank < team_.ranks; rank += blockDim.x) {
        const BufferMatch& theirs = HeaderExchange::of(rank).buffers;
        PeerBuffers& buffers = peers()[rank];
        agree &= theirs.agrees_with(arguments_.buffers);
        buffers = {buffers.in + theirs.in_offset + arguments_.offset,
                   pushes() ? buffers.out + theirs.out_offset + arguments_.offset : nullptr};
        aligned &= is_aligned(buffers.in, 16) && is_aligned(buffers.out, 16);
      }
      headers.acquire(block);
      is_aligned_ = __syncthreads_and(aligned);
      if (__syncthreads_and(agree)) return true;
    }
    if (threadIdx.x < kWarp) block.barrier(blockIdx.x).withdraw_claim();
    return false;
  }

  template <class T>
  __device__ __forceinline__ void run(CallBlock& block) const {
    const Slices& slices = arguments_.slices;
    if (arguments_.tune & 1) let_next_kernel_start();
#pragma unroll 1
    for (int planned = blockIdx.x; planned < slices.blocks; planned += gridDim.x) {
      bool goes_on = planned == blockIdx.x || (claim(block, planned), block.sync());
#pragma unroll 1
      for (int slice = planned; goes_on && slice < slices.count; slice += slices.blocks) {
        move_slice<T>(size_t{slices.bytes} * slice);
        if (!pushes() || slice + slices.blocks >= slices.count) continue;
        if (threadIdx.x == 0) block.confirm_that_no_peer_failed();
        goes_on = block.sync();
      }
      if (!close(block, planned)) return;
    }
  }

 private:
  struct Range {
    __device__ int ranks() const { return call.team_.ranks; }
    __device__ ReduceOp op() const { return call.call_.collective.op; }
    __device__ static int threads() { return blockDim.x; }

    template <class Raw>
    __device__ Raw load(int rank, int at) const {
      return load_data<Raw>(call.peer(rank).in + offset + at,
                            call.arguments_.is_long ? evict_normal() : evict_first());
    }

    template <class Raw>
    __device__ void deliver(int at, Raw result) const {
      if (!call.pushes()) return store_data(call.call_.out + offset + at, result, evict_first());
#pragma unroll 1
      for (int i = 0; i < ranks(); ++i)
        store_data(call.peer(wrap(call.team_.rank + i, ranks())).out + offset + at, result, evict_first());
    }

    const ZeroCopy& call;
    size_t offset;
  };

  __device__ PeerBuffers* peers() const {
    return reinterpret_cast<PeerBuffers*>(dynamic_shared() + team_.ranks * int{sizeof(Header)});
  }
  // Read again each time: in registers, these would push out the loads in flight.
  __device__ const volatile PeerBuffers& peer(int rank) const { return peers()[rank]; }
  __device__ bool pushes() const { return call_.collective.kind == CollectiveKind::all_reduce; }

  __device__ static void claim(CallBlock& block, int planned) {
    if (threadIdx.x >= kWarp) return;
    block.barrier(planned).claim();
    block.confirm_that_no_peer_failed();
  }

  template <class T>
  __device__ __forceinline__ void move_slice(size_t offset) const {
    const int bytes = arguments_.slices.bytes_at(offset, arguments_.bytes);
    if (reduces(call_.collective.kind)) {
      fold_bytes<T, ReduceOp::sum, true>(Range{*this, offset}, bytes, is_aligned_);
    } else if constexpr (std::is_same_v<T, uint8_t>) {
      const auto copy_at = [&](int rank) {
        return Copy{call_.out + rank * arguments_.bytes + offset, peer(rank).in + offset, bytes};
      };
      const int warps = blockDim.x / kWarp;
      if (threadIdx.x < warps * kWarp)
        copy_all(copy_at, team_.ranks, team_.rank, bytes, warps, {evict_normal(), evict_first()});
    }
  }

  // The callers' buffers are safe only until their kernels end. A block does not arrive if it may have read
  // from a peer that had failed.
  __device__ bool close(CallBlock& block, int planned) const {
    const PeerBarrier barrier = block.barrier(planned);
    block.sync();
    if (threadIdx.x < kWarp) {
      const bool is_sound = !block.a_peer_has_failed();
      if (pushes()) fence();
      if (__all_sync(~0U, is_sound && !block.failed())) {
        barrier.arrive_unfenced(1);
        block.await_peers(planned, 1);
      } else {
        barrier.withdraw_claim();
        if (!is_sound) block.stop({StopReason::peer_failed});
      }
    } else if (threadIdx.x < 2 * kWarp && planned + gridDim.x >= arguments_.slices.blocks &&
               barrier.all_have_claimed()) {
      let_next_kernel_start();
    }
    return block.sync();
  }

  const ZeroCopyArguments& arguments_;
  const TeamView& team_;
  const Call& call_;
  bool is_aligned_ = false;
};

}  // namespace weft::cuda
