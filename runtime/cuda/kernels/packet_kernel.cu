// Short calls, in one or two shots of packets.
#include "runtime/cuda/kernels/packet_exchange.cuh"
#include "runtime/cuda/kernels/packet_kernel.h"
#include "runtime/cuda/kernels/zero_copy.cuh"

namespace weft::cuda {
namespace {

__device__ PacketShare share_of(const PacketArguments& arguments, int peer) {
  const bool sends = arguments.carries(arguments.team.rank, peer);
  const bool receives = arguments.carries(peer, arguments.team.rank);
  return {arguments.call.in + arguments.in.offset(peer),
          sends ? arguments.in.bytes_of(peer) : 0,
          sends ? arguments.words : 0,
          arguments.call.out + arguments.out.offset(peer),
          receives ? arguments.out.bytes_of(peer) : 0,
          receives ? arguments.words : 0};
}

__device__ PacketExchange exchange_of(const PacketArguments& arguments) {
  return {arguments.tile_shift, share_of(arguments, PacketExchange::peer_of_thread(arguments.tile_shift))};
}

// After the first word has been sent, and the header.
template <class T>
__device__ __forceinline__ void finish(const PacketArguments& arguments, const PacketExchange& exchange,
                                       CallBlock& block, const HeaderExchange& headers) {
  exchange.send_rest(block);
  Packet packet{};
  if (!headers.meet(block, [&] { return exchange.poll(block, packet); })) return;
  const bool folds = reduces(arguments.call.collective.kind);
  if (folds) exchange.fold<T>(block, arguments.call.collective.op, arguments.two_shot, packet);
  if (!folds || arguments.two_shot) exchange.collect(block, folds, folds ? Packet{} : packet);
  if (!folds && block.sync()) let_next_kernel_start();
}

// Two blocks fit on an SM; BlockClaim counts on that.
template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    packet_kernel(const PacketArguments __grid_constant__ arguments) {
  const Call& call = arguments.call;
  PacketExchange exchange = exchange_of(arguments);
  CallBlock block(arguments.team, call.collective);
  const HeaderExchange headers(block, {call.collective, call.factor});
  exchange.prepare(block, arguments.words);

  block.begin();
  const uint64_t first_input = exchange.load(0);  // in flight beside the news of earlier failures
  if (!block.failed()) {
    exchange.send(block, 0, first_input);
    headers.announce(block);
    finish<T>(arguments, exchange, block, headers);
  }
  block.leave(NanOutput{arguments.team, call});
}

// For a rank whose buffers are shared. In the kernel above, this would take the registers of the shortest
// calls.
template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    zero_copy_kernel(const PacketArguments __grid_constant__ arguments) {
  const Call& call = arguments.call;
  ZeroCopy zero_copy(arguments.zero_copy, arguments.team, call);
  CallBlock block(arguments.team, call.collective);
  const HeaderExchange headers(block, {call.collective, call.factor, arguments.zero_copy.buffers});
  block.begin();
  if (__builtin_expect(!block.failed() && zero_copy.meet(block, headers), true)) {
    zero_copy.run<T>(block);
  } else if (!block.failed()) {
    PacketExchange exchange = exchange_of(arguments);
    exchange.prepare(block, arguments.words);
    exchange.send(block, 0, exchange.load(0));
    finish<T>(arguments, exchange, block, headers);
  }
  block.leave(NanOutput{arguments.team, call});
}

}  // namespace

EntryPoint<PacketArguments> packet_kernel_for(DataType type) {
  return {visit_type(type, []<class T>(std::type_identity<T>) { return kListed<packet_kernel<T>>; })};
}

EntryPoint<PacketArguments> zero_copy_kernel_for(DataType type) {
  if (type == DataType::uint8) return {kListed<zero_copy_kernel<uint8_t>>};
  if (type == DataType::float16) return {kListed<zero_copy_kernel<Float16>>};
  if (type == DataType::bfloat16) return {kListed<zero_copy_kernel<BFloat16>>};
  return {kListed<zero_copy_kernel<float>>};
}

}  // namespace weft::cuda
