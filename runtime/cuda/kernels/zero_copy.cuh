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
      peers()[rank] = {peer_pointer(arguments.in_parts, rank) + arguments.offset,
                       pushes() ? peer_pointer(arguments.out_parts, rank) + arguments.offset : call.out};
#pragma unroll 1
    for (int at = (blockIdx.x * blockDim.x + threadIdx.x) * 128; at < arguments.prefetched_bytes;
         at += gridDim.x * blockDim.x * 128)
      prefetch(call.in + at);
  }

  // In place of the headers' announce(). Returns whether all ranks' buffers are shared; the call may also
  // have failed.
  __device__ bool meet(CallBlock& block, const HeaderExchange& headers) {
    headers.announce(block);
    const bool claims = threadIdx.x < kWarp && has_slices();
    if (claims) {
      block.barrier(blockIdx.x).claim();
      block.confirm_that_no_peer_failed();
    }
    const auto is_usual = [&](int peer, int index, uint64_t word, uint64_t mine) {
      if (index != kInOffset && index != kInOffset + 1) return index != kBufferNumbers || word == mine;
      std::byte*& buffer = index == kInOffset ? peers()[peer].in : peers()[peer].out;
      return is_aligned(buffer += word, 16);
    };
    is_aligned_ = headers.meet<true>(block, [] { return true; }, is_usual);
    if (__builtin_expect(is_aligned_, true)) return true;

    bool agree = !block.failed();
#pragma unroll 1
    for (int rank = threadIdx.x; agree && rank < team_.ranks; rank += blockDim.x)
      agree = HeaderExchange::of(rank).buffers.agrees_with(arguments_.buffers);
    if (__syncthreads_and(agree)) return true;
    if (claims) block.barrier(blockIdx.x).withdraw_claim();
    return false;
  }

  template <class T>
  __device__ __forceinline__ void run(CallBlock& block) const {
    const Slices& slices = arguments_.slices;
    if (!has_slices()) return;
    if (arguments_.overlaps == Overlap::from_the_start && threadIdx.x < kWarp)
      let_next_start_if_all_run(block);
#pragma unroll 1
    for (int slice = blockIdx.x; slice < slices.count;) {
      move_slice<T>(size_t{slices.bytes} * slice);
      if (__builtin_expect((slice += min(gridDim.x, unsigned(slices.blocks))) >= slices.count, true) ||
          !pushes())
        continue;
      if (threadIdx.x == 0) block.confirm_that_no_peer_failed();
      if (!block.sync()) break;
    }
    close(block);
  }

 private:
  // Words of a header.
  static constexpr int kBufferNumbers = offsetof(Header, buffers.in_buffer) / kCudaPacketPayload;
  static constexpr int kInOffset = offsetof(Header, buffers.in_offset) / kCudaPacketPayload;
  static_assert(offsetof(Header, buffers.out_offset) / kCudaPacketPayload == kInOffset + 1);

  struct Range {
    __device__ int ranks() const { return call.team_.ranks; }
    __device__ ReduceOp op() const { return call.call_.collective.op; }
    __device__ static int threads() { return blockDim.x; }

    template <class Raw>
    __device__ Raw load(int rank, int at) const {
      return load_data<Raw>(call.peer(rank).in + (offset + at),
                            call.arguments_.is_long ? evict_normal() : evict_first());
    }

    template <int MostRanks, class Raw>
    __device__ void deliver(int at, Raw result) const {
      const int outputs = call.pushes() ? ranks() : 1;
      if constexpr (MostRanks <= kCudaFoldGroup) {
        std::byte* to[MostRanks];
#pragma unroll
        for (int i = 0; i < MostRanks; ++i) to[i] = call.peer(i < outputs ? i : 0).out;
#pragma unroll
        for (int i = 0; i < MostRanks; ++i) {
          if (i < outputs) store_data(to[i] + (offset + at), result, evict_first());
        }
      } else {
#pragma unroll 1
        for (int i = 0; i < outputs; ++i)
          store_data(call.peer(wrap(call.team_.rank + i, ranks())).out + (offset + at), result,
                     evict_first());
      }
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

  __device__ bool has_slices() const { return blockIdx.x < arguments_.slices.blocks; }

  // For one warp.
  __device__ void let_next_start_if_all_run(const CallBlock& block) const {
    if (gridDim.x >= arguments_.slices.blocks && block.barrier(blockIdx.x).all_have_claimed())
      let_next_kernel_start();
  }

  template <class T>
  __device__ __forceinline__ void move_slice(size_t offset) const {
    const int bytes = arguments_.slices.bytes_at(offset, arguments_.bytes);
    if (reduces(call_.collective.kind)) {
      fold_bytes<T, ReduceOp::sum>(Range{*this, offset}, bytes, is_aligned_);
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
  __device__ void close(CallBlock& block) const {
    const int blocks = arguments_.slices.blocks;
    block.sync();
    if (threadIdx.x >= kWarp) {
      if (arguments_.overlaps == Overlap::at_the_end && threadIdx.x < 2 * kWarp)
        let_next_start_if_all_run(block);
      return;
    }
    const bool is_sound = !block.a_peer_has_failed();
    if (pushes()) fence();
    if (__builtin_expect(!__all_sync(~0U, is_sound && !block.failed()), false)) {
      block.barrier(blockIdx.x).withdraw_claim();
      block.stop({StopReason::peer_failed});
      return;
    }
#pragma unroll 1
    for (int planned = blockIdx.x; planned < blocks; planned += gridDim.x)
      block.barrier(planned).arrive_unfenced(1);
#pragma unroll 1
    for (int planned = blockIdx.x; planned < blocks; planned += gridDim.x) block.await_peers(planned, 1);
  }

  const ZeroCopyArguments& arguments_;
  const TeamView& team_;
  const Call& call_;
  bool is_aligned_ = false;
};

}  // namespace weft::cuda
