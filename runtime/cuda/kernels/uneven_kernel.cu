#include "runtime/cuda/kernels/packet_exchange.cuh"
#include "runtime/cuda/kernels/primitives/block_copy.cuh"
#include "runtime/cuda/kernels/primitives/steps.cuh"
#include "runtime/cuda/kernels/uneven_kernel.h"

namespace weft::cuda {
namespace {

__device__ int in_packets(const UnevenArguments& arguments, size_t bytes) {
  return bytes < arguments.packets_below ? static_cast<int>(bytes) : 0;
}
__device__ int words_of(int bytes) { return (bytes + kWord - 1) / kWord; }

struct NanParts {
  __device__ void operator()(size_t thread, size_t threads) const {
    for (int peer = 0; peer < arguments.team.ranks && is_floating(arguments.signature.type); ++peer)
      fill_with_nan(arguments.peers[peer].out, arguments.peers[peer].out_bytes, thread, threads);
  }

  const UnevenArguments& arguments;
};

__device__ __noinline__ void dispute(CallBlock block, const UnevenArguments& arguments, int peer,
                                     size_t sent) {
  const DataType type = arguments.signature.type;
  if (!block.stop({StopReason::dispute, peer})) return;
  publish(arguments.team.host->transfer_failure,
          {static_cast<uint32_t>(StopReason::mismatch), peer, false,
           label_of(arguments.peers[peer].out_bytes, type), label_of(sent, type)});
}

// Where one part's slices lie in its sender's slots.
struct Cell {
  size_t staged_before;
  uint32_t offset;
  int bytes;
};
struct Cells {
  Cell in[kMaxUnevenKernelRanks];
  Cell out[kMaxUnevenKernelRanks];
};

__device__ size_t staged_bytes_of(int rank) { return HeaderExchange::of(rank).buffers.staged_slices; }

// Every part has the same number of slices, as many as the rank that stages most needs. So all end together.
__device__ __forceinline__ void stage(const UnevenArguments& arguments, CallBlock& block) {
  const TeamView& team = arguments.team;
  const bool are_alike = arguments.signature.kind == CollectiveKind::all_gather_v;  // so they are staged once
  size_t most = 0;
  for (int rank = 0; rank < team.ranks; ++rank) most = max(most, staged_bytes_of(rank));
  const size_t count =
      ((most - 1) / (size_t{arguments.slot_bytes} * arguments.blocks) + 1) * arguments.blocks;
  const auto lay_out = [&](size_t staged_before, size_t bytes, int receiver) {
    const auto offset =
        static_cast<uint32_t>(staged_before / count / kCudaUnevenGranule + (are_alike ? 0 : 2 * receiver));
    const size_t granules = arguments.is_staged(bytes)
                                ? (bytes + count * kCudaUnevenGranule - 1) / (count * kCudaUnevenGranule)
                                : 0;
    return Cell{staged_before, offset * uint32_t{kCudaUnevenGranule},
                static_cast<int>(granules * kCudaUnevenGranule)};
  };
  Cells& cells = block_shared<Cells>();
  if (const int peer = threadIdx.x; peer < team.ranks) {
    const UnevenArguments::Peer& parts = arguments.peers[peer];
    cells.in[peer] = lay_out(parts.staged_before, parts.in_bytes, peer);
    cells.out[peer] = lay_out(cells.out[peer].staged_before, parts.out_bytes, team.rank);
  }
  __syncthreads();
  int longest_in = 0;
  int longest_out = 0;
  for (int peer = 0; peer < team.ranks; ++peer) {
    longest_in = max(longest_in, cells.in[peer].bytes);
    longest_out = max(longest_out, cells.out[peer].bytes);
  }

  const int warps = blockDim.x / kWarp - 1;
  const int next = wrap(team.rank + 1, team.ranks);
  const auto staged = [&](int sender, Round round, const Cell& cell) {
    return team.workspace(sender).staging +
           round.slot * (arguments.slot_bytes + 2 * kCudaUnevenGranule * team.ranks) + cell.offset;
  };
  const auto contribute = [&](Round round) {
    const auto copy_at = [&](int index) {
      const int peer = wrap(next + index, team.ranks);
      const Cell& cell = cells.in[peer];
      const size_t offset = size_t(cell.bytes) * round.slice;
      return Copy{staged(team.rank, round, cell), arguments.peers[peer].in + offset,
                  Slices{.bytes = uint32_t(cell.bytes)}.bytes_at(offset, arguments.peers[peer].in_bytes)};
    };
    copy_all(copy_at, are_alike ? 1 : team.ranks - 1, 0, longest_in, warps, {evict_first(), evict_normal()});
  };
  const auto collect = [&](Round round) {
    const auto copy_at = [&](int peer) {
      const UnevenArguments::Peer& parts = arguments.peers[peer];
      const Cell& cell = cells.out[peer];
      const size_t offset = size_t(cell.bytes) * round.slice;
      return Copy{parts.out + offset, peer == team.rank ? parts.in + offset : staged(peer, round, cell),
                  Slices{.bytes = uint32_t(cell.bytes)}.bytes_at(offset, parts.out_bytes)};
    };
    copy_all(copy_at, team.ranks, next, longest_out, warps,
             {are_alike ? evict_normal() : evict_first(), evict_first()});
  };
  run_steps(
      block, {arguments.blocks, static_cast<int>(count)}, false, warps,
      [](int peer) { return staged_bytes_of(peer) > 0; }, contribute, [](Round) {}, collect);
}

__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    uneven(const UnevenArguments __grid_constant__ arguments) {
  const TeamView& team = arguments.team;
  const int peer = PacketExchange::peer_of_thread(arguments.tile_shift);
  const UnevenArguments::Peer& parts = arguments.peers[peer];
  const int in_bytes = in_packets(arguments, parts.in_bytes);
  const int out_bytes = in_packets(arguments, parts.out_bytes);
  PacketExchange exchange(arguments.tile_shift, {parts.in, in_bytes, words_of(in_bytes), parts.out, out_bytes,
                                                 words_of(out_bytes)});
  CallBlock block(team, arguments.signature);
  const HeaderExchange headers(
      block, {.signature = arguments.signature, .buffers = {.staged_slices = arguments.staged_bytes}});
  exchange.prepare(block, words_of(static_cast<int>(arguments.packets_below)));
  // The first two columns also trade a part's count and its place, in the room for a second shot.
  const int column = threadIdx.x - (peer << arguments.tile_shift);
  const auto note = [&](int receiver, int sender) {
    return &team.workspace(receiver).packets[block.parity()][1][2 * sender + column];
  };
  const Packet* const note_in = column < 2 ? note(team.rank, peer) : nullptr;

  block.begin();
  const uint64_t first_input = exchange.load(0);
  if (!block.failed()) {
    exchange.send(block, 0, first_input);
    headers.announce(block);
    if (note_in != nullptr && blockIdx.x == 0)
      send_packet(note(peer, team.rank), column == 0 ? parts.in_bytes : parts.staged_before, block.flag());
    exchange.send_rest(block);

    Packet packet{};
    Packet seen{};
    const auto poll = [&] {
      if (note_in != nullptr) seen = load_packet(note_in);
      return exchange.poll(block, packet) & (note_in == nullptr || has_flag(seen, block.flag()));
    };
    if (headers.meet(block, poll)) {
      const size_t word = note_in != nullptr ? block.receive(note_in, seen, peer) : 0;
      if (column == 1) block_shared<Cells>().out[peer].staged_before = word;
      if (column == 0 && word != parts.out_bytes && !block.failed()) {
        dispute(block, arguments, peer, word);
        block.note_failure();
      }
      if (block.sync()) exchange.collect(block, 0, packet);
      if (block.sync()) arguments.staged_bytes > 0 ? stage(arguments, block) : let_next_kernel_start();
    }
  }
  block.leave(NanParts{arguments});
}

}  // namespace

EntryPoint<UnevenArguments> uneven_kernel() { return {kListed<uneven>}; }

}  // namespace weft::cuda
