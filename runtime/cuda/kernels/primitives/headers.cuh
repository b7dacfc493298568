// The first exchange of every call: each rank sends its header to all, and each block compares the
// signatures.
#pragma once

#include "collectives/narrow_float.h"
#include "runtime/cuda/kernels/primitives/call_block.cuh"

namespace weft::cuda {

// A thread takes one packet of one rank's header. In a large domain it takes that packet of several ranks.
// Every thread must call announce() and meet() together.
class HeaderExchange {
 public:
  // The launch must give a Header of dynamic shared memory for each rank. They come first in it.
  __device__ static const Header& of(int rank) {
    return reinterpret_cast<const Header*>(dynamic_shared())[rank];
  }

  __device__ HeaderExchange(const CallBlock& block, const Header& mine)
      : word_(computed_now(word_of(mine, packet_index()))) {
    const TeamView& team = block.team();
    const int peer = first_peer();
    const bool has_packet = peer < min(team.ranks, peers_at_once()) && packet_index() < kHeaderPackets;
    in_ = computed_now(has_packet ? slot(block, team.rank, peer) : nullptr);
    out_ = computed_now(has_packet && blockIdx.x == 0 ? slot(block, peer, team.rank) : nullptr);
  }

  // Once in a call. Earlier kernels have ended, so peers that see it also see what those have written.
  __device__ void announce(const CallBlock& block) const {
    block.wipe_old_flags();
    if (out_ == nullptr) return;
    send_packet(out_, word_, block.flag());
    if (block.team().ranks <= peers_at_once()) return;
#pragma unroll 1
    for (int peer = first_peer() + peers_at_once(); peer < block.team().ranks; peer += peers_at_once())
      send_packet(slot(block, peer, block.team().rank), word_, block.flag());
  }

  // Waits for every rank's header, and so for the end of its previous kernel. Returns whether they all match.
  // Meanwhile it calls `poll_data` until that returns true, but only briefly: after a mismatch it never will.
  template <class PollData>
  __device__ bool meet(CallBlock& block, const PollData& poll_data) const {
    return meet<false>(block, poll_data, [](int, int, uint64_t, uint64_t) { return true; });
  }

  // It also returns false, without a failure, unless `is_usual(peer, index, word, mine)` holds for each word
  // of each header. With Acquires, the block then sees what each peer wrote before its header.
  template <bool Acquires, class PollData, class IsUsual>
  __device__ bool meet(CallBlock& block, const PollData& poll_data, const IsUsual& is_usual) const {
    Packet packet{};
#pragma unroll 1
    for (int polls = 0; polls < kEagerPolls; ++polls) {
      if (in_ != nullptr) packet = load_packet(in_);
      if (poll_data() & (in_ == nullptr || has_flag(packet, block.flag()))) break;
    }
    bool differs = false;
    bool is_unusual = false;
    if (in_ != nullptr) {
      const Packet* in = in_;
      int peer = first_peer();
#pragma unroll 1
      do {
        const uint64_t word = block.receive(in, packet, peer, false);
        if (Acquires) load_acquire(in->halves);
        differs |= keep(peer, word, word_);
        is_unusual |= !is_usual(peer, packet_index(), word, word_);
        packet = {};
        in += peers_at_once() * kHeaderSlots;
      } while ((peer += peers_at_once()) < block.team().ranks && !block.failed());
    }
    if (__builtin_expect(!__syncthreads_or(block.failed() || differs || is_unusual), true)) return true;
    if (!__syncthreads_or(block.failed() || differs)) return false;
    if (!__syncthreads_or(block.failed())) stop_at_mismatch(block);
    block.note_failure();
    return false;
  }

 private:
  // The block's last threads take the first ranks: they are the least likely to have data too.
  __device__ static int first_peer() { return (blockDim.x - 1 - threadIdx.x) / kHeaderSlots; }
  __device__ static int packet_index() { return (blockDim.x - 1 - threadIdx.x) % kHeaderSlots; }
  __device__ static int peers_at_once() { return blockDim.x / kHeaderSlots; }

  __device__ static Packet* slot(const CallBlock& block, int receiver, int sender) {
    return &block.team().workspace(receiver).headers[block.parity()][sender][packet_index()];
  }

  __device__ static uint64_t word_of(const Header& header, int index) {
    struct Words {
      uint64_t at[kHeaderPackets];
    };
    const auto words = bits_as<Words>(header);
    uint64_t word = 0;
#pragma unroll
    for (int i = 0; i < kHeaderPackets; ++i) word = i == index ? words.at[i] : word;  // stays in registers
    return word;
  }

  // Returns whether it is a word of the signature, and differs from this rank's.
  __device__ static bool keep(int peer, uint64_t word, uint64_t mine) {
    reinterpret_cast<uint64_t*>(dynamic_shared())[peer * kHeaderPackets + packet_index()] = word;
    return packet_index() < int{sizeof(Collective) / sizeof word} && word != mine;
  }

  // Out of line, to keep a short call's instructions few.
  __device__ __noinline__ static void stop_at_mismatch(CallBlock block) {
    const TeamView& team = block.team();
    for (int peer = threadIdx.x; peer < team.ranks; peer += blockDim.x)
      team.host->signatures[peer] = of(peer).signature;
    fence();
    __syncthreads();
    if (threadIdx.x == 0) block.stop({StopReason::mismatch});
  }

  uint64_t word_;  // this thread's word of this rank's header
  const Packet* in_;
  Packet* out_;
};

}  // namespace weft::cuda
