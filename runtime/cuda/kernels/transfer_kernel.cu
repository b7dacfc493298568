// Sends and receives through pipes. Each block serves one lane of them all and takes whatever chunks are
// ready, so no order of transfers can deadlock it. Thread i minds move i.
#include "runtime/cuda/kernels/primitives/block_copy.cuh"
#include "runtime/cuda/kernels/primitives/failure.cuh"
#include "runtime/cuda/kernels/primitives/wait.cuh"
#include "runtime/cuda/kernels/transfer_kernel.h"

namespace weft::cuda {
namespace {

struct Lane {
  size_t next_chunk[kMaxMoves];
  std::byte* slot[kMaxMoves];  // of that chunk; null while it is not ready
};

__device__ bool is_pending(const TransferArguments& arguments, const Lane& lane, int index) {
  return lane.next_chunk[index] < arguments.moves[index].chunks(arguments.piece_bytes);
}

// A short move has nothing for most lanes, so all the earlier ones count.
__device__ bool is_next_in_pipe(const TransferArguments& arguments, const Lane& lane, int index) {
  for (int earlier = arguments.moves[index].after; earlier >= 0; earlier = arguments.moves[earlier].after) {
    if (is_pending(arguments, lane, earlier)) return false;
  }
  return is_pending(arguments, lane, index);
}

__device__ void stop(const TransferArguments& arguments, const Move& move, StopReason reason,
                     uint64_t label) {
  if (atomicExch(arguments.failed, 1) != 0) return;
  publish(arguments.host->transfer_failure,
          {static_cast<uint32_t>(reason), move.peer, move.sends, move.label(), label, arguments.timeout_ns});
}

// Of a send, the room for its next chunk; of a receive, the chunk.
__device__ std::byte* find_slot(const TransferArguments& arguments, const Move& move, bool& gives_up) {
  PipeEnd& end = move.mine[blockIdx.x];
  const uint64_t own = load_relaxed(&end.own_count);
  const uint64_t peer = load_acquire(&end.peer_count);
  // A pipe to the host may have turned round, with an earlier launch's send still in it.
  if (move.sends ? own - peer == kPipeSlots : peer <= own) return nullptr;
  if (!move.sends && move.peer >= 0) {
    const uint64_t label = load_relaxed(&end.labels[own % kPipeSlots]);
    gives_up = label != move.label();
    if (gives_up) stop(arguments, move, StopReason::mismatch, label);
  }
  return move.slots + slot_offset(blockIdx.x, own, arguments.slot_bytes);
}

__device__ void pass_on(const Move& move) {
  const uint64_t own = load_relaxed(&move.mine[blockIdx.x].own_count);
  PipeEnd& theirs = move.theirs[blockIdx.x];
  if (move.sends) store_relaxed(&theirs.labels[own % kPipeSlots], move.label());
  store_relaxed(&move.mine[blockIdx.x].own_count, own + 1);
  store_release(&theirs.peer_count, own + 1);
}

// The warps take turns across the ready moves, so that many short ones keep them all busy.
__device__ void copy_ready_chunks(const TransferArguments& arguments, const Lane& lane) {
  constexpr int kWarps = kCudaBlockThreads / kWarp;
  int turn = threadIdx.x / kWarp;
  for (int index = 0; index < arguments.count; ++index) {
    if (lane.slot[index] == nullptr) continue;
    const Move& move = arguments.moves[index];
    const int piece = static_cast<int>(move.piece_of(lane.next_chunk[index], arguments.piece_bytes));
    const int per_row = (piece + kChunk - 1) / kChunk;
    for (; turn < per_row * move.rows; turn += kWarps) {
      const int row = turn / per_row;
      const int offset = turn % per_row * kChunk;
      std::byte* const own =
          move.buffer + row * move.row_bytes + lane.next_chunk[index] * arguments.piece_bytes + offset;
      std::byte* const staged = lane.slot[index] + row * piece + offset;
      copy_chunk(move.sends ? staged : own, move.sends ? own : staged, min(kChunk, piece - offset),
                 {evict_first(), evict_normal()});
    }
    turn -= per_row * move.rows;
  }
}

// This lane's pieces only: another block may still be sending the rest of a buffer that is used in place.
__device__ void spoil_receives(const TransferArguments& arguments) {
  for (int index = 0; index < arguments.count; ++index) {
    const Move& move = arguments.moves[index];
    if (move.sends || !is_floating(move.type)) continue;
    for (size_t chunk = blockIdx.x; chunk < move.chunks(arguments.piece_bytes); chunk += gridDim.x) {
      const size_t piece = move.piece_of(chunk, arguments.piece_bytes);
      for (int row = 0; row < move.rows; ++row) {
        std::byte* const first = move.buffer + row * move.row_bytes + chunk * arguments.piece_bytes;
        fill_with_nan(first, piece, threadIdx.x, blockDim.x);
      }
    }
  }
}

__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    transfer(const TransferArguments __grid_constant__ arguments) {
  constexpr uint32_t kRoundsPerCheck = (kPollsPerCheck + 7) / 8;  // a round takes as long as several polls
  Lane& lane = block_shared<Lane>();
  const int index = threadIdx.x;
  const bool minds = index < arguments.count;
  const Move& move = arguments.moves[minds ? index : 0];
  if (minds) lane.next_chunk[index] = blockIdx.x;
  bool gives_up = index == 0 && load_relaxed(arguments.failed);
  StopReason reason = StopReason::none;
  WaitClock clock;

  for (uint32_t rounds = 1; !__syncthreads_or(gives_up); ++rounds) {
    const bool has_turn = minds && is_next_in_pipe(arguments, lane, index);
    std::byte* const slot = has_turn ? find_slot(arguments, move, gives_up) : nullptr;
    if (minds) lane.slot[index] = gives_up ? nullptr : slot;
    if (!__syncthreads_or(has_turn)) return;
    if (__syncthreads_or(slot != nullptr)) {
      copy_ready_chunks(arguments, lane);
      __syncthreads();
      if (slot != nullptr && !gives_up) {
        pass_on(move);
        lane.next_chunk[index] += gridDim.x;
      }
      reason = StopReason::none;
      clock = {};
    } else if (has_turn && reason != StopReason::none) {  // one more look has failed since it was found
      stop(arguments, move, reason, 0);
      gives_up = true;
    } else if (has_turn && rounds % kRoundsPerCheck == 0) {
      reason = load_relaxed(arguments.failed)
                   ? StopReason::aborted
                   : clock.reason_to_stop(*arguments.host, move.peer, arguments.timeout_ns);
    }
  }
  spoil_receives(arguments);
  hold_stream(*arguments.host);
}

}  // namespace

EntryPoint<TransferArguments> transfer_kernel() { return {kListed<transfer>}; }

}  // namespace weft::cuda
