// The norm of a few rows. Each warp has a run of pieces, so that even one row spreads over many SMs. The sums
// travel in two shots of packets, and the pieces' squares in further packets inside this GPU.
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

template <class T, bool IsAligned>
class Pieces {
 public:
  __device__ Pieces(const NormArguments& arguments, CallBlock& block)
      : arguments_(arguments), team_(arguments.team), block_(block) {
    const int warps = gridDim.x * blockDim.x / kWarp;
    const int run = arguments.run * warps >= count() ? arguments.run : (count() + warps - 1) / warps;
    first_ = min(count(), int(blockIdx.x * blockDim.x + threadIdx.x) / kWarp * run);
    end_ = min(count(), first_ + run);
    first_row_ = first_ / arguments.pieces;
    first_owner_ = owner_of(first_);
    to_fold_ = first_ + wrap(team_.rank + team_.ranks - first_owner_, team_.ranks);
    to_add_ = first_;
    in_batches(first_, [&](Batch batch) { return values(batch).prefetch(), true; });
  }

  __device__ void send() const {
    int owner = first_owner_;
    in_batches(first_, [&](Batch batch) {
      const Raws inputs = values(batch).input();
#pragma unroll
      for (int i = 0; i < Values::kRuns && i < batch.count; ++i) {
        send_words(contribution(owner, team_.rank, batch.first + i), inputs.at[i]);
        owner = wrap(owner + 1, team_.ranks);
      }
      return true;
    });
  }

  // Gets the sums, and adds the residual. Unless it `waits`, it returns false at a packet that is late, and
  // goes on from there the next time.
  __device__ __forceinline__ bool add_residuals(bool waits) {
#pragma unroll 1
    for (; to_fold_ < end_; to_fold_ += team_.ranks) {
      Raw sum;
      if (!fold(to_fold_, waits, sum)) return false;
      send_to_all(result(0, to_fold_), sum);
    }
    return in_batches(to_add_, [&](Batch batch) {
      const Raws residuals = values(batch).residual();
      Raws sums{};
      if (!collect(batch, waits, sums)) return false;
      const float squares = values(batch).add(sums, residuals, evict_normal());
      if (lane() < batch.count)
        send_packet(squares_of(batch.first + lane()), bits_as<uint32_t>(squares), block_.flag());
      to_add_ += batch.count;
      return true;
    });
  }

  __device__ void normalise() const {
    in_batches(first_, [&](Batch batch) {
      Raws residuals;
      Raws weights;
      float squares = 0;
      const auto load = [&](Inbox& inbox) {
        residuals = values(batch).new_residual();
        weights = values(batch).weights();
        squares = sum_in_order(arguments_.pieces, [&](const auto& load_both) {
          inbox.poll([&] {
            load_both([&](int piece) { return bits_as<float>(static_cast<uint32_t>(inbox.look_at(piece))); });
          });
        });
      };
      if (!await(squares_of(batch.row * arguments_.pieces), true, [&](int) { return team_.rank; }, load))
        return false;
      values(batch).normalise(residuals, weights, arguments_.norm.inverse_rms(squares));
      return true;
    });
  }

 private:
  using Raw = std::conditional_t<sizeof(T) == 2, uint64_t, uint4>;
  using Values = RowValues<T, Raw, IsAligned>;
  using Raws = typename Values::Raws;
  static constexpr int kWords = sizeof(Raw) / kCudaPacketPayload;
  static constexpr int kPackets = kWords * kWarp;  // of a piece
  static_assert(Values::kRun == kNormPacketPiece);

  // Pieces of one row, whose loads are in flight together.
  struct Batch {
    int row;
    int first;
    int count;
  };

  __device__ int count() const { return arguments_.norm.tokens * arguments_.pieces; }
  __device__ int owner_of(int piece) const { return unsigned(piece) % team_.ranks; }
  __device__ Values values(Batch batch) const {
    return {arguments_, batch.row, batch.first - batch.row * arguments_.pieces, batch.count};
  }

  // Until `visit` returns false.
  template <class Visit>
  __device__ __forceinline__ bool in_batches(int first, const Visit& visit) const {
#pragma unroll 1
    for (int row = first_row_; first < end_;) {
      const int last = min(min(end_, (row + 1) * arguments_.pieces), first + Values::kRuns);
      if (last <= first) {
        ++row;
        continue;
      }
      if (!visit(Batch{row, first, last - first})) return false;
      first = last;
    }
    return true;
  }

  // For the whole warp; false if it gives up. After a long wait `load` starts afresh, so that the wait, which
  // is a call, has no values to save.
  template <class SenderAt, class Load>
  __device__ __forceinline__ bool await(const Packet* first, bool waits, const SenderAt& sender_at,
                                        const Load& load) const {
#pragma unroll 1
    while (true) {
      Inbox inbox{computed_now(first), block_.flag()};
      load(inbox);
      if (__builtin_expect(__all_sync(kAllLanes, inbox.missing == kNobody), true)) return true;
      if (!waits) return false;
      if (inbox.missing != kNobody) block_.receive(first + inbox.missing, {}, sender_at(inbox.missing));
      if (!__all_sync(kAllLanes, !block_.failed())) return block_.note_failure(), false;
    }
  }

  __device__ __forceinline__ bool fold(int piece, bool waits, Raw& sum) const {
    return await(
        contribution(team_.rank, 0, piece), waits, [](int offset) { return offset / kPackets; },
        [&](Inbox& inbox) { sum = sum_of(inbox); });
  }

  __device__ __forceinline__ bool collect(Batch batch, bool waits, Raws& sums) const {
    const auto look = [&](Inbox& inbox) {
#pragma unroll
      for (int i = 0; i < Values::kRuns; ++i) {
        Lanes<uint64_t, kWords> sum{};
#pragma unroll
        for (int word = 0; word < kWords && i < batch.count; ++word)
          sum.at[word] = inbox.look_at(i * kPackets + word * kWarp);
        sums.at[i] = bits_as<Raw>(sum);
      }
    };
    return await(
        result(team_.rank, batch.first), waits,
        [&](int offset) { return owner_of(batch.first + offset / kPackets); },
        [&](Inbox& inbox) { inbox.poll([&] { look(inbox); }); });
  }

  __device__ Packet* shot(int receiver, int index) const {
    return team_.workspace(receiver).packets[block_.parity()][index];
  }
  // A piece's owner needs no room for the pieces of others.
  __device__ Packet* contribution(int receiver, int sender, int piece) const {
    const int cell = piece - receiver + sender;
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

  // `to` is the place in the first rank's workspace.
  __device__ void send_to_all(Packet* to, Raw raw) const {
#pragma unroll 1
    for (int peer = 0; peer < team_.ranks; ++peer, to += team_.stride / sizeof(Packet)) send_words(to, raw);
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
  int first_owner_;
  int to_fold_;
  int to_add_;
};

template <class T, bool IsAligned>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    packet_norm(const NormArguments __grid_constant__ arguments) {
  CallBlock block(arguments.team, arguments.signature);
  const HeaderExchange headers(block, {.signature = arguments.signature});
  Pieces<T, IsAligned> pieces(arguments, block);
  block.begin();
  if (!block.failed()) {
    headers.announce(block);
    pieces.send();
    // The headers are compared while the squares travel. After a mismatch the sums may never come, so only
    // then does a warp wait for them.
#pragma unroll 1
    for (bool has_met = false;; has_met = true) {
      const bool is_done = pieces.add_residuals(has_met);
      if (!(has_met ? block.sync() : headers.meet(block, [] { return true; }))) break;
      if (!__syncthreads_and(is_done)) continue;
      let_next_kernel_start();
      pieces.normalise();
      break;
    }
  }
  block.leave(NanNorm{arguments});
}

}  // namespace

EntryPoint<NormArguments> packet_norm_kernel(const NormArguments& arguments) {
  return entry_point_of(arguments, []<class T, class IsAligned>(T, IsAligned) {
    return kListed<packet_norm<T, IsAligned::value>>;
  });
}

}  // namespace weft::cuda
