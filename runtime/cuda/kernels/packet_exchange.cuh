// Data is pushed to the peers in packets that carry their own flags, so there is no fence and no round trip.
//
// Such a call takes as long as one thread's chain of instructions, and a GPU's thread is slow. So a thread
// serves only one peer, in one column of its block's tile of words. While the previous kernel still runs, a
// block takes its ticket and fetches its input into L2.
#pragma once

#include "runtime/cuda/kernels/primitives/fold.cuh"
#include "runtime/cuda/kernels/primitives/headers.cuh"

namespace weft::cuda {

inline constexpr int kWord = kCudaPacketPayload;
inline constexpr int kBatch = 4;  // words after a thread's first, whose loads are in flight together

__device__ __noinline__ inline uint64_t load_bytes(const std::byte* from, int bytes) {
  uint64_t value = 0;
#pragma unroll 1
  for (int i = 0; i < min(bytes, kWord); ++i) value |= static_cast<uint64_t>(load_plain(from + i)) << 8 * i;
  return value;
}

__device__ __noinline__ inline void store_bytes(std::byte* to, int bytes, uint64_t value) {
#pragma unroll 1
  for (int i = 0; i < min(bytes, kWord); ++i) store_plain(to + i, static_cast<std::byte>(value >> 8 * i));
}

// A peer's part of the input or output, from a thread's first word on.
template <class Byte>
class Part {
 public:
  __device__ Part(Byte* start, int bytes, int word)
      : first_(start + word * kWord),
        bytes_(bytes - word * kWord),
        whole_words_(is_aligned(first_, kWord) ? bytes_ / kWord : 0) {}

  __device__ void prefetch(int at) const {
    if (at < whole_words_) cuda::prefetch(first_ + at * kWord);
  }

  __device__ uint64_t load(int at) const {
    const uint64_t whole =
        at < whole_words_ ? __ldcs(reinterpret_cast<const unsigned long long*>(first_) + at) : 0;
    return at < whole_words_ || at * kWord >= bytes_ ? whole
                                                     : load_bytes(first_ + at * kWord, bytes_ - at * kWord);
  }

  __device__ void store(int at, uint64_t value) const {
    if (at >= whole_words_) return store_bytes(first_ + at * kWord, bytes_ - at * kWord, value);
    __stcg(reinterpret_cast<unsigned long long*>(first_) + at, value);
  }

 private:
  Byte* first_;
  int bytes_;
  int whole_words_;
};

// Columns are an odd number of words apart, for the banks' sake. The fold reads whole groups.
struct Tiles {
  uint64_t words[2][kCudaBlockThreads * 3 / 2 + kCudaFoldGroup];
};

// What a rank trades with one peer. Words past the bytes are padding.
struct PacketShare {
  const std::byte* in;
  int in_bytes;
  int words_to_send;
  std::byte* out;
  int out_bytes;
  int words_to_receive;
};

// One thread's share of the exchange. Its words are counted from its first: 0, stride, 2 * stride, and so on.
class PacketExchange {
 public:
  __device__ static int peer_of_thread(int tile_shift) { return threadIdx.x >> tile_shift; }

  __device__ PacketExchange(int tile_shift, const PacketShare& share)
      : peer_(peer_of_thread(tile_shift)),
        column_(threadIdx.x - (peer_ << tile_shift)),
        first_((blockIdx.x << tile_shift) + column_),
        stride_(gridDim.x << tile_shift),
        to_send_(share.words_to_send - first_),
        to_receive_(share.words_to_receive - first_),
        in_(share.in, share.in_bytes, first_),
        out_(share.out, share.out_bytes, first_) {
    in_.prefetch(0);
  }

  // Each sender has room for `words`.
  __device__ void prepare(const CallBlock& block, int words) {
    const TeamView& team = block.team();
    const auto slot = [&](int receiver, int sender) {
      return team.workspace(receiver).packets[block.parity()][0] + sender * words + first_;
    };
    outbox_ = slot(peer_, team.rank);
    inbox_ = slot(team.rank, peer_);
#pragma unroll 1
    for (int at = stride_; at < to_send_; at += stride_) in_.prefetch(at);
  }

  __device__ uint64_t load(int at) const { return in_.load(at); }
  __device__ void send(const CallBlock& block, int at, uint64_t value) const {
    if (at < to_send_) send_packet(outbox_ + at, value, block.flag());
  }
  // For HeaderExchange::meet(). `packet` becomes a look at the first.
  __device__ bool poll(const CallBlock& block, Packet& packet) const {
    return to_receive_ <= 0 || has_flag(packet = load_packet(inbox_), block.flag());
  }

  __device__ void send_rest(const CallBlock& block) const {
#pragma unroll 1
    for (int at = stride_; at < to_send_; at += kBatch * stride_) {
      uint64_t values[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) values[i] = load(at + i * stride_);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) send(block, at + i * stride_, values[i]);
    }
  }

  // The result goes to the output or, as the second shot, to every rank. `packet` is a look at the first.
  template <class T>
  __device__ __forceinline__ void fold(CallBlock& block, ReduceOp op, bool two_shot, Packet packet) const {
    auto& tiles = block_shared<Tiles>().words;
    const int ranks = block.team().ranks;
#pragma unroll 1
    for (int at = 0, round = 0;; at += stride_, ++round) {
      uint64_t* const column = tiles[round & 1] + column_ * (ranks | 1);
      if (at < to_receive_) column[peer_] = block.receive(inbox_ + at, packet, peer_);
      packet = look(inbox_, at + stride_);
      if (!block.sync()) return;
      let_next_kernel_start();

      if (at < to_receive_ && (two_shot || peer_ == 0)) {
        const auto load_group = [&](int first, auto& values) {
#pragma unroll
          for (int i = 0; i < kCudaFoldGroup; ++i) values[i] = column[first + i];
        };
        uint64_t result;
        with_operator<T>(op, [&](auto known) {
          reduce_ranks<T, decltype(known)::value, uint64_t>(
              op, ranks, load_group, [](int rank) { return HeaderExchange::of(rank).factor; },
              [&](uint64_t word) { result = word; });
        });
        two_shot ? send_packet(outbox_ + kPacketsPerShot + at, result, block.flag()) : out_.store(at, result);
      }
      if (at + stride_ >= to_receive_ + column_) return;  // the same for the whole block
    }
  }

  // Puts the peer's part in its place in the output. `packet` is a look at the first.
  __device__ __forceinline__ void collect(CallBlock& block, int shot, Packet packet) const {
    const Packet* const inbox = inbox_ + shot * kPacketsPerShot;
#pragma unroll 1
    for (int at = 0; at < to_receive_ && !block.failed();) {
      const uint64_t word = block.receive(inbox + at, packet, peer_);
      if (block.failed()) return;
      out_.store(at, word);
      if ((at += stride_) >= to_receive_) return;
      Packet next[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) next[i] = look(inbox, at + i * stride_);
      packet = next[0];
#pragma unroll
      for (int i = 1; i < kBatch && has_flag(packet, block.flag()); ++i) {
        out_.store(at, payload_of(packet));
        at += stride_;
        packet = next[i];
      }
    }
  }

 private:
  __device__ Packet look(const Packet* inbox, int at) const {
    return at < to_receive_ ? load_packet(inbox + at) : Packet{};
  }

  int peer_;
  int column_;
  int first_;
  int stride_;
  int to_send_;  // where the words end
  int to_receive_;
  Part<const std::byte> in_;
  Part<std::byte> out_;
  Packet* outbox_ = nullptr;  // for the first shot
  const Packet* inbox_ = nullptr;
};

}  // namespace weft::cuda
