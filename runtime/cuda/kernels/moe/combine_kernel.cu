// A token's rank sums its rows. If all ranks' rows lie in one shared buffer, it reads them there. Otherwise
// it stages the places of a slice, and their ranks write the rows to its staging.
#include "runtime/cuda/kernels/moe/token_slices.cuh"
#include "runtime/cuda/kernels/primitives/peer_pointer.cuh"
#include "runtime/cuda/kernels/zero_copy.h"

namespace weft::cuda {
namespace {

constexpr int kRowsInFlight = 2;
constexpr int kUnitsInFlight = 2;

struct Term {
  const std::byte* row;
  float weight;
};

// `row_at(index, place)` is null for a place that no rank has, which makes the sum NaN.
template <class T, class Unit, class RowAt>
__device__ __forceinline__ void sum_units(const CombineArguments& arguments, int token, int offset, int end,
                                          const RowAt& row_at) {
  constexpr int kStride = kWarp * sizeof(Unit);
  constexpr int kCount = sizeof(Unit) / sizeof(T);
  const moe::Combine& combine = arguments.combine;
  const Tokens& tokens = arguments.tokens;
  // Each lane finds one of the terms.
  Term own{};
  unsigned terms = 0;
  bool is_spoiled = false;
  const auto find_terms = [&](int first) {
    const int index = first + lane();
    const bool exists = index < tokens.width;
    const moe::Place place = exists ? load_plain(places_of(tokens, token) + index) : moe::kNowhere;
    own.weight = exists && combine.weights != nullptr
                     ? load_plain(combine.weights + token * (tokens.pitch / sizeof place) + index)
                     : 1;
    own.row = place == moe::kNowhere ? nullptr : row_at(index, place);
    terms = __ballot_sync(kAllLanes, own.row != nullptr);
    is_spoiled |= !__all_sync(kAllLanes, own.row != nullptr || place == moe::kNowhere);
  };

#pragma unroll 1
  for (int start = offset; start < end; start += kUnitsInFlight * kStride) {
    const int at = start + lane() * sizeof(Unit);
    Lanes<float, kCount> sums[kUnitsInFlight] = {};
#pragma unroll 1
    for (int first = 0; first < tokens.width; first += kWarp) {
      if (start == offset || tokens.width > kWarp) find_terms(first);
#pragma unroll 1
      for (unsigned left = terms; left != 0;) {
        Unit units[kRowsInFlight][kUnitsInFlight] = {};
        unsigned unread = left;
#pragma unroll
        for (int i = 0; i < kRowsInFlight; ++i, unread &= unread - 1) {
          const std::byte* const row = from_lane(own.row, (__ffs(unread) - 1) & (kWarp - 1));
#pragma unroll
          for (int unit = 0; unit < kUnitsInFlight; ++unit) {
            if (unread != 0 && at + unit * kStride < end)
              units[i][unit] = load_data<Unit>(row + at + unit * kStride, evict_first());
          }
        }
#pragma unroll
        for (int i = 0; i < kRowsInFlight && left != 0; ++i, left &= left - 1) {
          const float weight = from_lane(own.weight, __ffs(left) - 1);
#pragma unroll
          for (int unit = 0; unit < kUnitsInFlight; ++unit) {
            const auto values = widen_lanes<T>(units[i][unit]);
#pragma unroll
            for (int k = 0; k < kCount; ++k) sums[unit].at[k] += values.at[k] * weight;
          }
        }
      }
    }
#pragma unroll
    for (int unit = 0; unit < kUnitsInFlight; ++unit) {
      if (at + unit * kStride >= end) continue;
      if (is_spoiled) scale_lanes(sums[unit], canonical_nan<double>());
      store_data(combine.tokens + size_t{combine.row_bytes()} * token + at + unit * kStride,
                 finish<T, Unit>(sums[unit], 1), evict_first());
    }
  }
}

__device__ bool has_whole_vectors(const moe::Combine& combine) {
  const uintptr_t bits =
      reinterpret_cast<uintptr_t>(combine.rows) | reinterpret_cast<uintptr_t>(combine.tokens);
  return (bits | combine.row_bytes()) % sizeof(uint4) == 0;
}

constexpr int kSumPiece = 2048;
constexpr int kStagedSumPiece = kWarp * kUnitsInFlight * sizeof(uint4);  // as a slice has few tokens

__device__ int pieces_of_a_row(const CombineArguments& arguments, int piece_bytes) {
  return (arguments.combine.row_bytes() + piece_bytes - 1) / piece_bytes;
}

// By one warp.
template <class T, class RowAt>
__device__ __forceinline__ void sum_piece(const CombineArguments& arguments, int token, int piece,
                                          int piece_bytes, const RowAt& row_at) {
  const int offset = piece * piece_bytes;
  const int end = min(offset + piece_bytes, static_cast<int>(arguments.combine.row_bytes()));
  if (has_whole_vectors(arguments.combine)) return sum_units<T, uint4>(arguments, token, offset, end, row_at);
  sum_units<T, T>(arguments, token, offset, end, row_at);
}

// By all the warps of the launch.
template <class T, class RowAt>
__device__ __forceinline__ void sum_all(const CombineArguments& arguments, const RowAt& row_at) {
  for_all_pieces(arguments.tokens.count, pieces_of_a_row(arguments, kSumPiece),
                 [&](int token, int piece) { sum_piece<T>(arguments, token, piece, kSumPiece, row_at); });
}

__device__ const std::byte* row_in(const std::byte* rows, const CombineArguments& arguments,
                                   moe::Place place) {
  return rows + size_t{arguments.combine.row_bytes()} * moe::row_of(place);
}

__device__ PeerBuffers* peer_rows(const TeamView& team) {
  return reinterpret_cast<PeerBuffers*>(dynamic_shared() + team.ranks * sizeof(Header));
}

template <class T>
__device__ __noinline__ void sum_peers_rows(const CombineArguments& arguments) {
  sum_all<T>(arguments, [&](int, moe::Place place) {
    const int rank = rank_with(arguments.tokens, place);
    return rank >= 0 ? row_in(peer_rows(arguments.team)[rank].in, arguments, place) : nullptr;
  });
}

template <class T>
__device__ __forceinline__ void read_in_place(const CombineArguments& arguments, CallBlock& block) {
  for (int peer = threadIdx.x; peer < arguments.team.ranks; peer += blockDim.x)
    peer_rows(arguments.team)[peer].in += HeaderExchange::of(peer).buffers.in_offset;
  __syncthreads();
  sum_peers_rows<T>(arguments);
  close_peers_buffers(block, false);
}

__device__ __noinline__ void answer_piece(const CombineArguments& arguments, std::byte* record, int offset) {
  const int width = arguments.tokens.width;
  const int row_bytes = arguments.combine.row_bytes();
  for_each_place<false>(record, width, OwnRows{arguments.rank, arguments.rows},
                        [&](int k, int, uint32_t row) {
                          copy_chunk(record + cell_offset(width, row_bytes, k) + offset,
                                     row_in(arguments.combine.rows, arguments, row) + offset,
                                     min(kChunk, row_bytes - offset), {evict_first(), evict_normal()});
                        });
}

template <class T>
__device__ __noinline__ void sum_slice(const CombineArguments& arguments, const std::byte* records, int first,
                                       int length) {
  const int pieces = pieces_of_a_row(arguments, kStagedSumPiece);
#pragma unroll 1
  for (int item = threadIdx.x / kWarp; item < length * pieces; item += worker_warps()) {
    const int index = item / pieces;
    const std::byte* const record = records + index * arguments.plan.record_bytes;
    sum_piece<T>(
        arguments, first + index, item - index * pieces, kStagedSumPiece, [&](int k, moe::Place place) {
          const int rank = rank_with(arguments.tokens, place);
          return rank == arguments.team.rank ? row_in(arguments.combine.rows, arguments, place)
                 : rank >= 0 ? record + cell_offset(arguments.tokens.width, arguments.combine.row_bytes(), k)
                             : nullptr;
        });
  }
}

template <class T>
__device__ __forceinline__ void pass_through_staging(const CombineArguments& arguments, CallBlock& block) {
  const TeamView& team = arguments.team;
  const Tokens& tokens = arguments.tokens;
  const TokenSlices slices(team, tokens, arguments.plan);
  const auto ask = [&](Round round) {
    slices.send_masks(round, false);
    for (int index = worker_turn(); index < slices.length(round); index += worker_warps()) {
      auto* const record = reinterpret_cast<moe::Place*>(slices.record(team.rank, round, index));
      for (int k = lane(); k < tokens.width; k += kWarp)
        store_plain(record + k, load_plain(places_of(tokens, slices.first(round) + index) + k));
    }
  };
  const auto answer = [&](Round round) {
    slices.for_each_piece(round, pieces_of_a_row(arguments, kChunk), [&](int source, int index, int piece) {
      answer_piece(arguments, slices.record(source, round, index), piece * kChunk);
    });
  };
  const auto sum = [&](Round round) {
    sum_slice<T>(arguments, slices.record(team.rank, round, 0), slices.first(round), slices.length(round));
  };
  run_steps(block, slices.slices(), true, worker_warps(), Everyone(), ask, answer, sum);
}

struct NanTokens {
  __device__ void operator()(size_t thread, size_t threads) const {
    fill_with_nan(arguments.combine.tokens, size_t{arguments.combine.row_bytes()} * arguments.tokens.count,
                  thread, threads);
  }

  const CombineArguments& arguments;
};

template <class T>
__global__ void __launch_bounds__(kCombineThreads, 2)
    combine(const CombineArguments __grid_constant__ arguments) {
  const TeamView& team = arguments.team;
  const BufferPlacement& shared = arguments.shared;
  CallBlock block(team, arguments.signature);
  const HeaderExchange headers(
      block, {.signature = arguments.signature,
              .buffers = {.in_buffer = shared.buffer,
                          .in_offset = shared.offset,
                          .staged_slices = sizes_word(arguments.tokens.count, arguments.rows)}});
  for (int peer = threadIdx.x; peer < team.ranks; peer += blockDim.x)
    peer_rows(team)[peer].in = peer_pointer(shared.bases, peer);
  block.begin();
  if (!block.failed()) {
    headers.announce(block);
    if (headers.meet<true>(block, [] { return true; }, [](int, int, uint64_t, uint64_t) { return true; })) {
      all_share(team, shared.buffer) ? read_in_place<T>(arguments, block)
                                     : pass_through_staging<T>(arguments, block);
    }
  }
  block.leave(NanTokens{arguments});
}

template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads)
    local_combine(const CombineArguments __grid_constant__ arguments) {
  sum_all<T>(arguments, [&](int, moe::Place place) {
    const bool exists = OwnRows{arguments.rank, arguments.rows}(place) != kNobody;
    return exists ? row_in(arguments.combine.rows, arguments, place) : nullptr;
  });
}

}  // namespace

EntryPoint<CombineArguments> combine_kernel(DataType type) {
  return {type == DataType::bfloat16  ? kListed<combine<BFloat16>>
          : type == DataType::float16 ? kListed<combine<Float16>>
                                      : kListed<combine<float>>};
}

EntryPoint<CombineArguments> local_combine_kernel(DataType type) {
  return {type == DataType::bfloat16  ? kListed<local_combine<BFloat16>>
          : type == DataType::float16 ? kListed<local_combine<Float16>>
                                      : kListed<local_combine<float>>};
}

}  // namespace weft::cuda
