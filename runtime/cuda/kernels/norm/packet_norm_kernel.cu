// The norm of a few rows. Each warp has a run of pieces, so that even one row spreads over many SMs. The sums
// travel in one or two shots of packets, and the pieces' squares in further packets inside this GPU.
#include "runtime/cuda/kernels/norm/row_values.cuh"
#include "runtime/cuda/kernels/primitives/headers.cuh"

namespace weft::cuda {
namespace {

// Reads packets at offsets from one place, and notes one that has not come.
struct Inbox {
  __device__ uint64_t look_at(int offset) {
    const Packet packet = load_packet(first + offset);
    missing = has_flag(packet, flag) ? missing : offset;
    return payload_of(packet);
  }

  // Repeats `look()` briefly, until it has seen all its packets.
  template <class Look>
  __device__ __forceinline__ void poll(const Look& look) {
    const int earlier = missing;
    int polls = 0;
#pragma unroll 1
    do missing = kNobody, look();
    while (missing != kNobody && ++polls < kEagerPolls);
    missing = max(missing, earlier);
  }

  const Packet* first;
  uint32_t flag;
  int missing = kNobody;
};

template <class T>
class Pieces {
 public:
  __device__ Pieces(const NormArguments& arguments, CallBlock& block)
      : arguments_(arguments), team_(arguments.team), block_(block) {
    const int warps = gridDim.x * blockDim.x / kWarp;
    const int run = arguments.run * warps >= count() ? arguments.run : (count() + warps - 1) / warps;
    first_ = min(count(), int(blockIdx.x * blockDim.x + threadIdx.x) / kWarp * run);
    end_ = min(count(), first_ + run);
    first_row_ = first_ / arguments.pieces;
    in_batches([&](Batch batch) {
#pragma unroll 1
      for (int i = 0; i < batch.count; ++i) values(batch, i).prefetch();
      return true;
    });
  }

  __device__ void send() const {
    in_batches([&](Batch batch) {
      Raws inputs = load_batch(batch, [&](int i) { return values(batch, i).input(); });
#pragma unroll 1
      for (int piece = batch.first; piece < batch.first + batch.count; ++piece) {
        const Raw input = take_first(inputs);
        const int first = arguments_.two_shot ? owner_of(piece) : 0;
#pragma unroll 1
        for (int peer = first; peer < (arguments_.two_shot ? first + 1 : team_.ranks); ++peer)
          send_words(contribution(peer, team_.rank, piece), input);
      }
      return true;
    });
  }

  // With one shot, a rank folds every piece. With two, it folds its own, and sends their sums to all.
  __device__ void fold() const {
    const int stride = arguments_.two_shot ? team_.ranks : 1;
    int piece =
        first_ + (arguments_.two_shot ? wrap(team_.rank + team_.ranks - owner_of(first_), team_.ranks) : 0);
#pragma unroll 1
    for (int row = first_row_; piece < end_; piece += stride) {
      row += piece == (row + 1) * arguments_.pieces;
      Raw sum;
      Raw residual;
      const bool has_all = await(
          contribution(team_.rank, 0, piece), [](int offset) { return offset / kPackets; },
          [&](Inbox& inbox) {
            residual = arguments_.two_shot ? Raw{} : values({row, piece}, 0).residual();
            sum = sum_of(inbox);
          });
      if (!has_all) return;
      if (!arguments_.two_shot) add({row, piece}, 0, sum, residual);
#pragma unroll 1
      for (int peer = 0; arguments_.two_shot && peer < team_.ranks; ++peer)
        send_words(result(peer, piece), sum);
    }
  }

  // The second shot.
  __device__ void collect() const {
    in_batches([&](Batch batch) {
      Raws sums;
      Raws residuals;
      const bool has_all = await(
          result(team_.rank, batch.first),
          [&](int offset) { return owner_of(batch.first + offset / kPackets); },
          [&](Inbox& inbox) {
            residuals = load_batch(batch, [&](int i) { return values(batch, i).residual(); });
            inbox.poll([&] {
              sums = load_batch(batch, [&](int i) {
                Lanes<uint64_t, kWords> sum;
#pragma unroll
                for (int word = 0; word < kWords; ++word)
                  sum.at[word] = inbox.look_at(i * kPackets + word * kWarp);
                return bits_as<Raw>(sum);
              });
            });
          });
#pragma unroll 1
      for (int i = 0; has_all && i < batch.count; ++i) add(batch, i, take_first(sums), take_first(residuals));
      return has_all;
    });
  }

  __device__ void normalise() const {
    in_batches([&](Batch batch) {
      Raws residuals;
      Raws weights;
      float squares = 0;
      const bool has_all = await(
          squares_of(batch.row * arguments_.pieces), [&](int) { return team_.rank; },
          [&](Inbox& inbox) {
            residuals = load_batch(batch, [&](int i) { return values(batch, i).new_residual(); });
            weights = load_batch(batch, [&](int i) { return values(batch, i).weight(); });
            squares = sum_in_order(arguments_.pieces, [&](const auto& load_both) {
              inbox.poll([&] {
                load_both(
                    [&](int piece) { return bits_as<float>(static_cast<uint32_t>(inbox.look_at(piece))); });
              });
            });
          });
      const float inverse = arguments_.norm.inverse_rms(squares);
#pragma unroll 1
      for (int i = 0; has_all && i < batch.count; ++i)
        values(batch, i).normalise(take_first(residuals), take_first(weights), inverse);
      return has_all;
    });
  }

 private:
  using Raw = std::conditional_t<sizeof(T) == 2, uint64_t, uint4>;
  static constexpr int kWords = sizeof(Raw) / kCudaPacketPayload;
  static constexpr int kPackets = kWords * kWarp;  // of a piece
  static constexpr int kBatch = 4 / kWords;
  using Raws = Lanes<Raw, kBatch>;
  static_assert(RowValues<T, Raw>::kCount * kWarp == kNormPacketPiece);

  // Pieces of one row, whose loads are in flight together.
  struct Batch {
    int row;
    int first;
    int count;
  };

  __device__ int count() const { return arguments_.norm.tokens * arguments_.pieces; }
  __device__ int owner_of(int piece) const { return unsigned(piece) % team_.ranks; }
  __device__ RowValues<T, Raw> values(Batch batch, int index) const {
    return {arguments_, batch.row, batch.first - batch.row * arguments_.pieces + index};
  }

  // Until `visit` returns false.
  template <class Visit>
  __device__ __forceinline__ void in_batches(const Visit& visit) const {
#pragma unroll 1
    for (int row = first_row_, first = first_; first < end_;) {
      const int row_end = (row + 1) * arguments_.pieces;
      const int last = min(min(end_, row_end), first + kBatch);
      if (!visit(Batch{row, first, last - first})) return;
      row += (first = last) == row_end;
    }
  }
  template <class Load>
  __device__ __forceinline__ static Raws load_batch(Batch batch, const Load& load) {
    Raws raws{};
#pragma unroll
    for (int i = 0; i < kBatch && (i == 0 || i < batch.count); ++i) raws.at[i] = load(i);
    return raws;
  }
  // For a rolled loop, since a short call pays for each instruction that is not yet in the cache.
  __device__ static Raw take_first(Raws& raws) {
    const Raw first = raws.at[0];
#pragma unroll
    for (int i = 1; i < kBatch; ++i) raws.at[i - 1] = raws.at[i];
    return first;
  }

  // For the whole warp; false if it gives up. After a long wait `load` starts afresh, so that the wait, which
  // is a call, has no values to save.
  template <class SenderAt, class Load>
  __device__ __forceinline__ bool await(const Packet* first, const SenderAt& sender_at,
                                        const Load& load) const {
#pragma unroll 1
    while (true) {
      Inbox inbox{computed_now(first), block_.flag()};
      load(inbox);
      if (__builtin_expect(__all_sync(kAllLanes, inbox.missing == kNobody), true)) return true;
      if (inbox.missing != kNobody) block_.receive(first + inbox.missing, {}, sender_at(inbox.missing));
      if (!__all_sync(kAllLanes, !block_.failed())) return block_.note_failure(), false;
    }
  }

  __device__ Packet* shot(int receiver, int index) const {
    return team_.workspace(receiver).packets[block_.parity()][index];
  }
  // With two shots, a piece's owner needs no room for the pieces of others.
  __device__ Packet* contribution(int receiver, int sender, int piece) const {
    const int cell = arguments_.two_shot ? piece - receiver + sender : piece * team_.ranks + sender;
    return shot(receiver, 0) + (cell * kPackets + lane());
  }
  __device__ Packet* result(int receiver, int piece) const {
    return shot(receiver, 1) + (piece * kPackets + lane());
  }
  __device__ Packet* squares_of(int piece) const {
    return shot(team_.rank, 1) + (count() * kPackets + piece);
  }

  __device__ void send_words(Packet* to, Raw raw) const {
    const auto words = bits_as<Lanes<uint64_t, kWords>>(raw);
#pragma unroll
    for (int word = 0; word < kWords; ++word) send_packet(to + word * kWarp, words.at[word], block_.flag());
  }

  __device__ __forceinline__ void add(Batch batch, int index, Raw sum, Raw residual) const {
    const float squares = values(batch, index).add(sum, residual);
    if (lane() == 0) send_packet(squares_of(batch.first + index), bits_as<uint32_t>(squares), block_.flag());
  }

  __device__ __forceinline__ Raw sum_of(Inbox& inbox) const {
    Lanes<uint64_t, kWords> sum;
#pragma unroll
    for (int word = 0; word < kWords; ++word) {
      const auto load_group = [&](int first, auto& words) {
        inbox.poll([&] {
#pragma unroll
          for (int i = 0; i < kCudaFoldGroup; ++i)
            words[i] = first + i < team_.ranks ? inbox.look_at((first + i) * kPackets + word * kWarp) : 0;
        });
      };
      reduce_ranks<T, ReduceOp::sum, uint64_t>(
          ReduceOp::sum, team_.ranks, load_group, [](int) { return 1; },
          [&](uint64_t total) { sum.at[word] = total; });
    }
    return bits_as<Raw>(sum);
  }

  const NormArguments& arguments_;
  const TeamView& team_;
  CallBlock& block_;
  int first_;
  int end_;
  int first_row_;
};

template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    packet_norm(const NormArguments __grid_constant__ arguments) {
  CallBlock block(arguments.team, arguments.signature);
  const HeaderExchange headers(block, {.signature = arguments.signature});
  const Pieces<T> pieces(arguments, block);
  block.begin();
  if (!block.failed()) {
    headers.announce(block);
    pieces.send();
    if (headers.meet(block, [] { return true; })) {
      pieces.fold();
      if (arguments.two_shot && !block.failed()) pieces.collect();
      if (block.sync()) let_next_kernel_start(), pieces.normalise();
    }
  }
  block.leave(NanNorm{arguments});
}

}  // namespace

EntryPoint<NormArguments> packet_norm_kernel(DataType type) {
  return {type == DataType::bfloat16  ? kListed<packet_norm<BFloat16>>
          : type == DataType::float16 ? kListed<packet_norm<Float16>>
                                      : kListed<packet_norm<float>>};
}

}  // namespace weft::cuda
