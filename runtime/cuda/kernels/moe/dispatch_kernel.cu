// A rank stages its tokens, and casts them as it does. Each of a token's ranks reads it from there once, and
// writes it to all its rows, which can be any memory. If a token has only one row on each rank, and all rows
// lie in shared buffers, its own rank writes them directly.
#include "runtime/cuda/kernels/moe/token_pieces.cuh"
#include "runtime/cuda/kernels/primitives/peer_pointer.cuh"

namespace weft::cuda {
namespace {

__device__ __noinline__ void zero_the_gaps(const DispatchArguments& arguments) {
  const moe::Routing& routing = arguments.routing;
  for (int expert = blockIdx.x; expert < routing.shape.local_experts; expert += gridDim.x) {
    const int first = load_plain(routing.offsets + expert) + load_plain(routing.counts + expert);
    const int last = min(load_plain(routing.offsets + expert + 1), routing.rows);
    for (int index = Dispatch::kValues; first >= 0 && first < last && index < arguments.dispatch.field_count;
         ++index) {
      const Field& field = arguments.dispatch.fields[index];
      fill_bytes(field.out + first * field.out_pitch, (last - first) * field.out_pitch, 0, threadIdx.x,
                 blockDim.x);
    }
  }
}

struct NanRows {
  __device__ void operator()(size_t thread, size_t threads) const {
    for (int index = Dispatch::kValues; index < arguments.dispatch.field_count; ++index) {
      const Field& field = arguments.dispatch.fields[index];
      fill_with_nan(field.out, arguments.routing.rows * field.out_pitch, thread, threads);
    }
  }

  const DispatchArguments& arguments;
};

__device__ __noinline__ void contribute(const DispatchArguments& arguments, std::byte* records, int first,
                                        int length) {
  const Dispatch& dispatch = arguments.dispatch;
  const bool casts = dispatch.cast != moe::Cast::none;
  const int pieces = count_pieces(dispatch, Dispatch::kPlaces, casts);
#pragma unroll 1
  for (int item = worker_turn(); item < length * pieces; item += worker_warps()) {
    const int index = item / pieces;
    std::byte* const record = records + index * arguments.plan.record_bytes;
    pack_piece(
        dispatch, first + index, find_piece(dispatch, Dispatch::kPlaces, item - index * pieces, casts),
        evict_normal(), [&](int field) { return Target{record + dispatch.fields[field].offset, 0}; },
        [](const auto& visit) { visit([](int) { return 0; }); });
  }
}

__device__ __noinline__ void collect(const DispatchArguments& arguments, const std::byte* record, int item) {
  const Piece piece = find_piece(arguments.dispatch, Dispatch::kValues, item, false);
  const Field& field = arguments.dispatch.fields[piece.field];
  spread({field.out, field.out_pitch}, record + field.offset, piece.offset, field.bytes,
         {evict_normal(), evict_first()}, [&](const auto& visit) {
           for_each_place<true>(record, arguments.tokens.width,
                                OwnRows{arguments.rank, arguments.routing.rows},
                                [&](int, int, uint32_t row) { visit(row * field.out_pitch); });
         });
}

__device__ __forceinline__ void pass_through_staging(const DispatchArguments& arguments, CallBlock& block) {
  const TokenSlices slices(arguments.team, arguments.tokens, arguments.plan);
  const int pieces = count_pieces(arguments.dispatch, Dispatch::kValues, false);
  run_steps(
      block, slices.slices(), false, worker_warps(), Everyone(),
      [&](Round round) {
        slices.send_masks(round, true);
        contribute(arguments, slices.record(arguments.team.rank, round, 0), slices.first(round),
                   slices.length(round));
      },
      [](Round) {},
      [&](Round round) {
        slices.for_each_piece(round, pieces, [&](int source, int index, int item) {
          collect(arguments, slices.record(source, round, index), item);
        });
      });
}

// Packs all tokens straight into rows. `distance(rank, field)` leads from this rank's rows to that rank's.
template <class RankAt, class Distance>
__device__ __forceinline__ void scatter(const DispatchArguments& arguments, const RankAt& rank_at,
                                        const Distance& distance) {
  const Dispatch& dispatch = arguments.dispatch;
  const Tokens& tokens = arguments.tokens;
  const bool casts = dispatch.cast != moe::Cast::none;
  const int first_field =
      dispatch.fields[Dispatch::kPlaces].out != nullptr ? Dispatch::kPlaces : Dispatch::kValues;
  for_all_pieces(tokens.count, count_pieces(dispatch, first_field, casts), [&](int token, int piece) {
    pack_piece(
        dispatch, token, find_piece(dispatch, first_field, piece, casts), evict_first(),
        [&](int field) { return Target{dispatch.fields[field].out, dispatch.fields[field].out_pitch}; },
        [&](const auto& visit) {
          for_each_place<true>(tokens.places + token * tokens.pitch, tokens.width, rank_at,
                               [&](int, int rank, uint32_t row) {
                                 visit([&](int field) {
                                   return distance(rank, field) + row * dispatch.fields[field].out_pitch;
                                 });
                               });
        });
  });
}

// Each rank tells its peers where in the shared buffers its rows lie, in the room for a second shot of
// packets.
__device__ Packet* offset_slot(const CallBlock& block, int receiver, int sender, int field) {
  return &block.team().workspace(receiver).packets[block.parity()][1][sender * Dispatch::kMaxFields + field];
}

template <class Visit>
__device__ void for_each_peers_field(const DispatchArguments& arguments, const Visit& visit) {
  for (int index = threadIdx.x; index < arguments.team.ranks * Dispatch::kMaxFields; index += blockDim.x) {
    const int field = index % Dispatch::kMaxFields;
    if (field >= Dispatch::kValues && field < arguments.dispatch.field_count)
      visit(index / Dispatch::kMaxFields, field);
  }
}

struct Distances {
  size_t to[kMaxPushedRanks][Dispatch::kMaxFields];
};

__device__ __noinline__ void scatter_to_peers(const DispatchArguments& arguments) {
  scatter(
      arguments, [&](moe::Place place) { return rank_with(arguments.tokens, place); },
      [](int rank, int field) { return block_shared<Distances>().to[rank][field]; });
}

__device__ __forceinline__ void push(const DispatchArguments& arguments, CallBlock& block) {
  if (threadIdx.x < kWarp) {
    block.barrier(blockIdx.x).claim();
    block.confirm_that_no_peer_failed();
  }
  for_each_peers_field(arguments, [&](int peer, int field) {
    const std::byte* const part = peer_pointer(arguments.shared[field].bases, peer);
    const Packet* const slot = offset_slot(block, arguments.team.rank, peer, field);
    block_shared<Distances>().to[peer][field] =
        part + block.receive(slot, load_packet(slot), peer) - arguments.dispatch.fields[field].out;
  });
  if (block.sync()) scatter_to_peers(arguments);
  close_peers_buffers(block, true);
}

__global__ void __launch_bounds__(kDispatchThreads, 2)
    dispatch(const DispatchArguments __grid_constant__ arguments) {
  CallBlock block(arguments.team, arguments.signature);
  const HeaderExchange headers(
      block, {.signature = arguments.signature,
              .buffers = {.in_buffer = arguments.shared_buffers,
                          .staged_slices = sizes_word(arguments.tokens.count, arguments.routing.rows)}});
  block.begin();
  if (!block.failed()) {
    headers.announce(block);
    if (arguments.shared_buffers != 0 && blockIdx.x == 0) {
      for_each_peers_field(arguments, [&](int peer, int field) {
        send_packet(offset_slot(block, peer, arguments.team.rank, field), arguments.shared[field].offset,
                    block.flag());
      });
    }
    if (arguments.routing.shape.alignment > 1) zero_the_gaps(arguments);
    if (headers.meet(block, [] { return true; }))
      all_share(arguments.team, arguments.shared_buffers) ? push(arguments, block)
                                                          : pass_through_staging(arguments, block);
  }
  block.leave(NanRows{arguments});
}

// It writes the places too, if their field has an output.
__global__ void __launch_bounds__(kCudaBlockThreads)
    local_dispatch(const DispatchArguments __grid_constant__ arguments) {
  if (arguments.routing.shape.alignment > 1) zero_the_gaps(arguments);
  scatter(arguments, OwnRows{arguments.rank, arguments.routing.rows}, [](int, int) { return size_t{0}; });
}

}  // namespace

EntryPoint<DispatchArguments> dispatch_kernel() { return {kListed<dispatch>}; }
EntryPoint<DispatchArguments> local_dispatch_kernel() { return {kListed<local_dispatch>}; }

}  // namespace weft::cuda
