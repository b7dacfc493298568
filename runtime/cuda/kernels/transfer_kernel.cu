// Sends and receives through pipes. A block takes whatever chunks are ready, so no order of transfers can
// deadlock it. Each of its last threads minds one lane of one move: it passes on the chunk of two rounds ago
// and finds the next, while the other warps copy those of the last round.
#include "runtime/cuda/kernels/primitives/block_copy.cuh"
#include "runtime/cuda/kernels/primitives/failure.cuh"
#include "runtime/cuda/kernels/transfer_kernel.h"

namespace weft::cuda {
namespace {

constexpr int kWorkers = kCudaBlockThreads - kMaxMoves;

struct Chunk {
  std::byte* staged;  // null if there is none in this round
  std::byte* own;
  uint64_t count;  // of the lane's chunks before it
  int bytes;       // of each row
  int move;
  bool is_pending;  // the lane has more to do for this move
};

// One lane of one move.
struct Track {
  __device__ Track(const TransferArguments& arguments, int number)
      : index(number % arguments.count), lane(blockIdx.x + number / arguments.count * gridDim.x) {
    const Move& move = arguments.moves[index];
    const size_t span = move.peer < 0 ? arguments.piece_bytes : arguments.span_of(move);
    at = lane * span;
    end = move.peer < 0 ? move.row_bytes : min(move.row_bytes, at + span);
    has_chunks = lane < 1 << arguments.lane_shift && (at < end || lane == 0);  // an empty move has one
  }

  __device__ int next_bytes(size_t most) const { return static_cast<int>(min(end - at, most)); }
  __device__ void advance(const TransferArguments& arguments, int bytes) {
    at += arguments.moves[index].peer < 0 ? arguments.piece_bytes << arguments.lane_shift : bytes;
    has_chunks = at < end;
  }
  // A lane's first move does it for all.
  __device__ void try_lock(const TransferArguments& arguments) {
    if (has_lock || index != 0 || arguments.long_sends_in == nullptr || lane >= 1 << arguments.lane_shift)
      return;
    has_lock = atomicExch(&arguments.long_sends_in->long_sends_are_taken[lane], 1) == 0;
  }

  int index;
  int lane;
  size_t at;
  size_t end;
  bool has_chunks;
  bool has_lock = false;  // of the lane's slots for long sends
  bool borrows = false;   // those, and its chunks may still be in them
};

struct Shared {
  Chunk rounds[2][kMaxMoves];
  alignas(Track) std::byte tracks[kMaxMoves][sizeof(Track)];

  __device__ Track& track(int number) { return *reinterpret_cast<Track*>(tracks[number]); }
};

__device__ void stop(const TransferArguments& arguments, const Move& move, StopReason reason,
                     uint64_t label) {
  if (atomicExch(arguments.failed, 1) != 0) return;
  publish(arguments.host->transfer_failure,
          {static_cast<uint32_t>(reason), move.peer, move.sends, move.label(), label, arguments.timeout_ns});
}

// A short move has nothing for most lanes, so all the earlier ones count.
__device__ bool is_next_in_pipe(const TransferArguments& arguments, int index, const Chunk* of_lane) {
  for (int earlier = arguments.moves[index].after; earlier >= 0; earlier = arguments.moves[earlier].after) {
    if (of_lane[earlier].is_pending) return false;
  }
  return true;
}

// Of a send, the room for its next chunk; of a receive, the chunk.
__device__ Chunk find_chunk(const TransferArguments& arguments, Track& track, bool& gives_up) {
  const Move& move = arguments.moves[track.index];
  PipeEnd& end = move.mine[track.lane];
  const uint64_t own = load_relaxed(&end.own_count);
  const uint64_t peer = load_acquire(&end.peer_count);
  if (!track.has_chunks) {
    track.borrows = peer != own;
    return {};
  }
  const int slots = move.peer < 0 ? kPipeSlots : kPeerPipeSlots;
  // A pipe to the host may have turned round, with an earlier launch's send still in it.
  if (move.sends ? own - peer == slots : peer <= own) return {};
  Chunk chunk{move.slots + slot_offset(track.lane, own, arguments.slot_bytes, slots), move.buffer + track.at,
              own, track.next_bytes(track.borrows ? move.long_slot * kLongSendUnit : arguments.piece_bytes),
              track.index};
  if (track.borrows) {
    chunk.staged = arguments.long_sends_in->long_sends +
                   track.lane * (kCudaLongSendBytes >> arguments.lane_shift) +
                   (move.long_start + own % kPeerPipeSlots * move.long_slot) * kLongSendUnit;
  } else if (!move.sends && move.peer >= 0) {
    const uint64_t label = load_relaxed(&end.slots[own % kPeerPipeSlots].label);
    const uint64_t place = load_relaxed(&end.slots[own % kPeerPipeSlots].place);
    gives_up = label != move.label();
    if (gives_up) return stop(arguments, move, StopReason::mismatch, label), Chunk{};
    chunk.staged = move.slots + (place >> 32);
    chunk.bytes = static_cast<uint32_t>(place);
  }
  store_relaxed(&end.own_count, own + 1);
  return chunk;
}

__device__ void pass_on(const Move& move, int lane, const Chunk& chunk) {
  PipeEnd& theirs = move.theirs[lane];
  // A receive has written nothing for its peer, and has used what it has read.
  if (!move.sends) return store_relaxed(&theirs.peer_count, chunk.count + 1);
  PipeEnd::Slot& slot = theirs.slots[chunk.count % kPeerPipeSlots];
  store_relaxed(&slot.label, move.label());
  store_relaxed(&slot.place, static_cast<uint64_t>(chunk.staged - move.slots) << 32 | chunk.bytes);
  store_release(&theirs.peer_count, chunk.count + 1);
}

// The warps take turns across the chunks, so that many short ones keep them all busy.
__device__ void copy_chunks(const TransferArguments& arguments, const Chunk* chunks, int count) {
  int turn = threadIdx.x / kWarp;
#pragma unroll 1
  for (const Chunk* chunk = chunks; chunk < chunks + count; ++chunk) {
    if (chunk->staged == nullptr) continue;
    const Move& move = arguments.moves[chunk->move];
    const int per_row = (chunk->bytes + kChunk - 1) / kChunk;
#pragma unroll 1
    for (; turn < per_row * move.rows; turn += kWorkers / kWarp) {
      const int row = move.rows == 1 ? 0 : turn / per_row;
      const int offset = (turn - row * per_row) * kChunk;
      std::byte* const own = chunk->own + row * move.row_bytes + offset;
      std::byte* const staged = chunk->staged + row * chunk->bytes + offset;
      copy_chunk(move.sends ? staged : own, move.sends ? own : staged, min(kChunk, chunk->bytes - offset),
                 {evict_first(), move.sends ? evict_normal() : evict_first()});
    }
    turn -= per_row * move.rows;
  }
}

// This block's lanes only: another may still be sending the rest of a buffer that is used in place.
__device__ __noinline__ void spoil_receives(const TransferArguments& arguments, int tracks) {
  for (int number = 0; number < tracks; ++number) {
    Track track(arguments, number);
    const Move& move = arguments.moves[track.index];
    while (!move.sends && is_floating(move.type) && track.has_chunks) {
      const int bytes = track.next_bytes(move.peer < 0 ? arguments.piece_bytes : size_t{1} << 30);
      for (int row = 0; row < move.rows; ++row)
        fill_with_nan(move.buffer + row * move.row_bytes + track.at, bytes, threadIdx.x, blockDim.x);
      track.advance(arguments, bytes);
    }
  }
}

__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    transfer(const TransferArguments __grid_constant__ arguments) {
  constexpr uint32_t kRoundsPerCheck = (kPollsPerCheck + 7) / 8;  // a round takes as long as several polls
  Shared& shared = block_shared<Shared>();
  const int tracks = arguments.count * arguments.lanes_per_block;
  const int number = static_cast<int>(threadIdx.x) - kWorkers;
  const bool minds = number >= 0 && number < tracks;
  Track& track = shared.track(minds ? number : 0);
  if (minds) {
    track = Track(arguments, number);
    shared.rounds[0][number] = shared.rounds[1][number] = {.is_pending = track.has_chunks};
    track.try_lock(arguments);
  }
  bool gives_up = __syncthreads_or(threadIdx.x == 0 && load_relaxed(arguments.failed));
  StopReason reason = StopReason::none;
  WaitClock clock;

  for (uint32_t round = 0;; ++round) {
    Chunk* const chunks = shared.rounds[round % 2];
    const Chunk* const before = shared.rounds[1 - round % 2];
    bool has_turn = false;
    bool is_busy = false;
    if (minds && !gives_up) {
      Chunk& chunk = chunks[number];
      if (chunk.staged != nullptr) pass_on(arguments.moves[track.index], track.lane, chunk);
      track.borrows |= track.has_chunks && arguments.moves[track.index].long_slot > 0 &&
                       shared.track(number - track.index).has_lock;
      has_turn =
          before[number].is_pending && is_next_in_pipe(arguments, track.index, before + number - track.index);
      chunk = has_turn ? find_chunk(arguments, track, gives_up) : Chunk{};
      if (chunk.staged != nullptr) track.advance(arguments, chunk.bytes);
      chunk.is_pending = track.has_chunks || track.borrows;
      is_busy = chunk.is_pending || chunk.staged != nullptr || before[number].staged != nullptr;
      has_turn &= chunk.is_pending;
    }
    if (__syncthreads_or(gives_up)) break;
    if (!__syncthreads_or(is_busy)) {
      if (minds && track.has_lock)
        store_relaxed(&arguments.long_sends_in->long_sends_are_taken[track.lane], 0);
      return;
    }
    if (minds && round % 16 == 15) track.try_lock(arguments);  // another stream's send may have ended
    if (__syncthreads_or(minds && chunks[number].staged != nullptr)) {
      if (number < 0) copy_chunks(arguments, chunks, tracks);
      reason = StopReason::none;
      clock = {};
    } else if (has_turn && reason != StopReason::none) {  // one more look has failed since it was found
      stop(arguments, arguments.moves[track.index], reason, 0);
      gives_up = true;
    } else if (has_turn && round % kRoundsPerCheck == kRoundsPerCheck - 1) {
      reason = load_relaxed(arguments.failed)
                   ? StopReason::aborted
                   : clock.reason_to_stop(*arguments.host, arguments.moves[track.index].peer,
                                          arguments.timeout_ns);
    }
  }
  spoil_receives(arguments, tracks);
  hold_stream(*arguments.host);
}

}  // namespace

EntryPoint<TransferArguments> transfer_kernel() { return {kListed<transfer>}; }

}  // namespace weft::cuda
