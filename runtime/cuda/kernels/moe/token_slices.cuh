// What a dispatch and a combine share: each rank's tokens pass through its staging in slices, and it tells
// each peer which tokens of a slice concern it.
#pragma once

#include "runtime/cuda/kernels/moe/moe_kernels.h"
#include "runtime/cuda/kernels/primitives/block_copy.cuh"
#include "runtime/cuda/kernels/primitives/headers.cuh"
#include "runtime/cuda/kernels/primitives/steps.cuh"
#include "runtime/cuda/kernels/primitives/warp.cuh"

namespace weft::cuda {

__device__ inline int worker_warps() { return blockDim.x / kWarp - 1; }

// The first warp comes last, since it writes the masks.
__device__ inline int worker_turn() { return worker_warps() - 1 - threadIdx.x / kWarp; }

__device__ inline const moe::Place* places_of(const Tokens& tokens, int token) {
  return reinterpret_cast<const moe::Place*>(tokens.places + token * tokens.pitch);
}

// Negative if the place is not in this domain.
__device__ inline int local_rank_of(const Tokens& tokens, moe::Place place) {
  const int rank = moe::rank_of(place);
  if (static_cast<unsigned>(rank) >= static_cast<unsigned>(tokens.job_ranks)) return kNobody;
  return tokens.local_ranks != nullptr ? load_plain(tokens.local_ranks + rank) : rank;
}

// A header's `staged_slices` has its rank's rows above its tokens.
__device__ inline uint64_t sizes_word(int tokens, int rows) { return uint64_t(rows) << 32 | tokens; }
__device__ inline int tokens_of(int rank) {
  return static_cast<int>(HeaderExchange::of(rank).buffers.staged_slices);
}

// After the headers have met. Negative unless a rank of this domain has that row.
__device__ inline int rank_with(const Tokens& tokens, moe::Place place) {
  const int rank = local_rank_of(tokens, place);
  return rank >= 0 && moe::row_of(place) < HeaderExchange::of(rank).buffers.staged_slices >> 32 ? rank
                                                                                                : kNobody;
}

// Also after that. Whether all ranks have said the same, and not 0.
__device__ inline bool all_share(const TeamView& team, uint32_t buffer) {
  bool are_alike = buffer != 0;
  for (int peer = threadIdx.x; peer < team.ranks; peer += blockDim.x)
    are_alike &= HeaderExchange::of(peer).buffers.in_buffer == buffer;
  return __syncthreads_and(are_alike);
}

// For a block that has used its peers' own buffers, which are safe only until their kernels end or fail.
__device__ inline void close_peers_buffers(CallBlock& block, bool has_written) {
  __syncthreads();
  if (threadIdx.x >= kWarp) return;
  block.confirm_that_no_peer_failed();
  if (has_written) fence();
  if (!__all_sync(kAllLanes, !block.failed())) return block.barrier(blockIdx.x).withdraw_claim();
  const int blocks = block.team().most_blocks;
  for (int planned = blockIdx.x; planned < blocks; planned += gridDim.x)
    block.barrier(planned).arrive_unfenced(1);
  for (int planned = blockIdx.x; planned < blocks; planned += gridDim.x) block.await_peers(planned, 1);
}

// Deals `visit(token, piece)` out to all the warps of the launch.
template <class Visit>
__device__ __forceinline__ void for_all_pieces(int tokens, int pieces, const Visit& visit) {
  const int warps = gridDim.x * blockDim.x / kWarp;
  int token = 0;
#pragma unroll 1
  for (int piece = threadIdx.x / kWarp * gridDim.x + blockIdx.x;; piece += warps) {
    token += piece / pieces;
    piece %= pieces;
    if (token >= tokens) return;
    visit(token, piece);
  }
}

// For a whole warp: calls `visit(index, rank, row)` for each of `places` for which `rank_at(place)` is not
// negative. Of equal places, `Once` takes only the first.
template <bool Once, class RankAt, class Visit>
__device__ __forceinline__ void for_each_place(const std::byte* places, int width, const RankAt& rank_at,
                                               const Visit& visit) {
#pragma unroll 1
  for (int first = 0; first < width; first += kWarp) {
    const int index = first + lane();
    const moe::Place place =
        index < width ? load_data<long long>(places + index * sizeof place, evict_normal()) : moe::kNowhere;
    const int rank = rank_at(place);
    const moe::Place local = moe::Place{rank} << 32 | moe::row_of(place);
#pragma unroll 1
    for (unsigned left = __ballot_sync(kAllLanes, rank >= 0); left != 0;) {
      const int owner = __ffs(left) - 1;
      const moe::Place chosen = from_lane(local, owner);
      left &= Once ? ~__ballot_sync(kAllLanes, local == chosen) : left - 1;
      visit(first + owner, moe::rank_of(chosen), moe::row_of(chosen));
    }
  }
}

// As its `rank_at`, for one rank's rows.
struct OwnRows {
  __device__ int operator()(moe::Place place) const {
    return moe::rank_of(place) == rank && moe::row_of(place) < static_cast<unsigned>(rows) ? 0 : kNobody;
  }

  int rank;
  int rows;
};

// After the headers have met.
class TokenSlices {
 public:
  __device__ TokenSlices(const TeamView& team, const Tokens& tokens, const moe::StagingPlan& plan)
      : team_(team), tokens_(tokens), plan_(plan) {
    int most = 0;
    for (int rank = 0; rank < team.ranks; ++rank) most = max(most, tokens_of(rank));
    length_ = max(1, min(plan.tokens, (most + plan.blocks - 1) / plan.blocks));
    count_ = (most + length_ - 1) / length_;
  }

  __device__ Slices slices() const { return {plan_.blocks, count_}; }
  // This rank's tokens in a round.
  __device__ int first(Round round) const { return round.slice * length_; }
  __device__ int length(Round round) const { return max(0, min(length_, tokens_.count - first(round))); }
  __device__ std::byte* record(int rank, Round round, int index) const {
    return slot(rank, round) + plan_.mask_bytes + index * plan_.record_bytes;
  }

  // For the workers.
  __device__ void send_masks(Round round, bool to_self) const {
#pragma unroll 1
    for (int peer = threadIdx.x; peer < team_.ranks; peer += worker_warps() * kWarp) {
      uint32_t mask = 0;
#pragma unroll 1
      for (int index = 0; index < length(round) && (to_self || peer != team_.rank); ++index) {
        const moe::Place* const places = places_of(tokens_, first(round) + index);
#pragma unroll 4
        for (int k = 0; k < tokens_.width; ++k)
          mask |= uint32_t{local_rank_of(tokens_, load_plain(places + k)) == peer} << index;
      }
      store_relaxed(reinterpret_cast<uint32_t*>(slot(peer, round)) + team_.rank, mask);
    }
  }

  // Deals `visit(source, index in the slice, piece)` out to the workers' warps, for the tokens in the masks.
  template <class Visit>
  __device__ __forceinline__ void for_each_piece(Round round, int pieces, const Visit& visit) const {
    const auto* const masks = reinterpret_cast<const uint32_t*>(slot(team_.rank, round));
    int piece = worker_turn();
#pragma unroll 1
    for (int first = 0; first < team_.ranks; first += kWarp) {
      // Each rank starts with the next, so that they do not all turn to one peer.
      const auto source_at = [&](int offset) { return wrap(team_.rank + 1 + first + offset, team_.ranks); };
      const uint32_t mask = first + lane() < team_.ranks ? load_relaxed(masks + source_at(lane())) : 0;
#pragma unroll 1
      for (unsigned sources = __ballot_sync(kAllLanes, mask != 0); sources != 0; sources &= sources - 1) {
        const int offset = __ffs(sources) - 1;
#pragma unroll 1
        for (uint32_t left = __shfl_sync(kAllLanes, mask, offset); left != 0;
             left &= left - 1, piece -= pieces) {
#pragma unroll 1
          for (; piece < pieces; piece += worker_warps()) visit(source_at(offset), __ffs(left) - 1, piece);
        }
      }
    }
  }

 private:
  __device__ std::byte* slot(int rank, Round round) const {
    return team_.workspace(rank).staging + round.slot * plan_.slot_bytes();
  }

  const TeamView& team_;
  const Tokens& tokens_;
  const moe::StagingPlan& plan_;
  int length_;
  int count_;
};

}  // namespace weft::cuda
