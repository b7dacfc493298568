#include "runtime/cuda/kernels/uneven_kernel.h"

#include "runtime/cuda/kernels/packet_exchange.cuh"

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

__device__ __noinline__ void dispute(CallBlock block, const UnevenArguments& arguments, int peer, size_t sent) {
  const DataType type = arguments.signature.type;
  if (!block.stop({StopReason::dispute, peer})) return;
  publish(arguments.team.host->transfer_failure,
          {static_cast<uint32_t>(StopReason::mismatch), peer, false,
           label_of(arguments.peers[peer].out_bytes, type), label_of(sent, type)});
}

__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    uneven(const UnevenArguments __grid_constant__ arguments) {
  const TeamView& team = arguments.team;
  const int peer = PacketExchange::peer_of_thread(arguments.tile_shift);
  const UnevenArguments::Peer parts = arguments.peers[peer];
  const int in_bytes = in_packets(arguments, parts.in_bytes);
  const int out_bytes = in_packets(arguments, parts.out_bytes);
  PacketExchange exchange(arguments.tile_shift,
                          {parts.in, in_bytes, words_of(in_bytes), parts.out, out_bytes, words_of(out_bytes)});
  CallBlock block(team, arguments.signature);
  const HeaderExchange headers(block, {arguments.signature});
  exchange.prepare(block, words_of(static_cast<int>(arguments.packets_below)));
  const bool minds_count = threadIdx.x == peer << arguments.tile_shift;
  const Packet* const count_in = HeaderExchange::spare(block, team.rank, peer);

  block.begin();
  const uint64_t first_input = exchange.load(0);
  if (!block.failed()) {
    exchange.send(block, 0, first_input);
    headers.announce(block);
    if (minds_count && blockIdx.x == 0)
      send_packet(HeaderExchange::spare(block, peer, team.rank), parts.in_bytes, block.flag());
    exchange.send_rest(block);

    Packet packet{};
    Packet count{};
    const auto poll = [&] {
      if (minds_count) count = load_packet(count_in);
      return exchange.poll(block, packet) & (!minds_count || has_flag(count, block.flag()));
    };
    if (headers.meet(block, poll)) {
      const size_t sent = minds_count ? block.receive(count_in, count, peer) : parts.out_bytes;
      if (sent != parts.out_bytes && !block.failed()) {
        dispute(block, arguments, peer, sent);
        block.note_failure();
      }
      if (block.sync()) exchange.collect(block, 0, packet);
      if (block.sync()) let_next_kernel_start();
    }
  }
  block.leave(NanParts{arguments});
}

}  // namespace

EntryPoint<UnevenArguments> uneven_kernel() { return {kListed<uneven>}; }

}  // namespace weft::cuda
