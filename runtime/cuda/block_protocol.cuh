// What every block of every collective kernel does: learn the sequence number, compare signatures, wait with
// a deadline, and fail without a trap.
#pragma once

#include "collectives/narrow_float.h"
#include "runtime/cuda/host_words.cuh"

namespace weft::cuda {

inline constexpr int kNobody = -1;

struct BlockState {
  unsigned long long ticket;
  uint64_t header_words[kMaxCudaRanks][kHeaderPackets];
  HostWords::Report failure;  // has a reason only in the first block of the communicator to fail
};

// A block synchronises only with the same block of each peer, and with their block 0, which sends the header.
// Every thread must call the constructor, begin(), meet() and leave() together.
class BlockProtocol {
 public:
  // The previous kernel may still be running, but all its blocks have their tickets.
  __device__ BlockProtocol(const TeamView& team, const Call& call, const Offer& offer, BlockState& shared)
      : team_(team), call_(call), shared_(shared) {
    if (threadIdx.x == 0) {
      shared.ticket = atomicAdd(&mine().tickets, weight());
      shared.failure.reason = 0;
    }
    const auto [peer, index] = header_seat();
    header_word_ = word_of({call.collective, call.factor, offer}, index);
    __syncthreads();
    sequence_ = static_cast<uint32_t>(shared.ticket / kMaxCudaBlocks) + 1;
    const bool has_seat = peer < team.ranks && index < kHeaderPackets;
    header_in_ = has_seat ? &mine().headers[parity()][peer][index] : nullptr;
    header_out_ =
        has_seat && blockIdx.x == 0 ? &team.workspace(peer).headers[parity()][team.rank][index] : nullptr;
  }

  // The caller's buffers and the peers' workspaces may be touched only after this.
  __device__ void begin() {
    await_previous_kernel();
    failed_ = is_after_failure_ = (shared_.ticket & kFailedBit) | is_earlier(relaxed(mine().failed_call));
  }

  __device__ Workspace& mine() const { return team_.workspace(team_.rank); }
  __device__ int parity() const { return sequence_ & 1; }
  __device__ uint32_t flag() const { return sequence_ | 1U << 31; }  // never that of cleared memory
  __device__ bool failed() const { return failed_; }
  __device__ const Header& header(int member) const {
    return *reinterpret_cast<const Header*>(shared_.header_words[member]);
  }

  // With `shares_input`, peers will read what earlier kernels wrote to it.
  __device__ void announce(bool shares_input = false) const {
    if (sequence_ % kScrubPeriod < 2 && blockIdx.x == 0) scrub(*this);
    if (header_out_ == nullptr) return;
    if (shares_input) fence();
    send_packet(header_out_, header_word_, flag());
  }

  // Waits for every rank's header, and so for the end of its previous kernel. Returns whether they all match.
  // Meanwhile it calls `poll_data` until that returns true, but only briefly: after a mismatch it never will.
  template <class PollData>
  __device__ bool meet(const PollData& poll_data) {
    Packet packet{};
#pragma unroll 1
    for (int spins = 0; spins < kEagerSpins; ++spins) {
      if (header_in_ != nullptr) packet = load_packet(header_in_);
      if (poll_data() & (header_in_ == nullptr || has_flag(packet, flag()))) break;
    }
    bool differs = false;
    if (header_in_ != nullptr) {
      const auto [peer, index] = header_seat();
      const uint64_t word = shared_.header_words[peer][index] = receive(header_in_, packet, peer, false);
      differs = index < sizeof(Collective) / sizeof word && word != header_word_;
    }
    if (!__syncthreads_or(failed_ || differs)) return true;
    if (!__syncthreads_or(failed_) && threadIdx.x == 0) stop_at_mismatch(*this);
    failed_ = true;
    return false;
  }

  // The payload that `peer` sends to `slot`, unless this thread gives up. `seen` is an earlier look at it.
  __device__ uint64_t receive(const Packet* slot, Packet seen, int peer, bool peer_has_entered = true) {
    if (!has_flag(seen, flag())) {
      seen = await_packet(*this, slot, peer, peer_has_entered);
      failed_ |= !has_flag(seen, flag());
    }
    return payload_of(seen);
  }

  // After meet(). Behind the next sync(), the block sees what each peer wrote before its header.
  __device__ void acquire_headers() const {
    if (header_in_ != nullptr) load_acquire(header_in_->halves);
  }

  // These two are for one warp. What a block did before the sync() ahead of its flags comes before what its
  // peers do after the sync() behind their wait. Steps count up from 1 in each call.
  __device__ void raise_flags(uint32_t step) const {
    fence();
    tell_peers(uint64_t{flag()} << 32 | step);
  }

  __device__ void await_flags(uint32_t step) {
    for (int peer = threadIdx.x % kWarp; peer < team_.ranks; peer += kWarp) {
      wait([&] {
        const uint64_t seen = load_acquire(&mine().steps[blockIdx.x][peer]);
        return seen >> 32 == flag() && static_cast<uint32_t>(seen) >= step ? kNobody : peer;
      });
    }
    __syncwarp();
  }

  // For one warp, around writes to the peers' own buffers. A peer that fails hands its buffer back to its
  // caller. It says so and then looks for claims, while this claims and then looks, so one sees the other.
  // The block's next flag ends the claim too.
  __device__ void claim_outputs() const {
    tell_peers(claim());
    full_fence();
  }

  __device__ void withdraw_claim() const {
    fence();
    tell_peers(0);
  }

  // False if any thread has given up.
  __device__ bool sync() {
    failed_ = __syncthreads_or(failed_);
    return !failed_;
  }

  // A peer that gave up may overwrite its own buffers, or use them for something else.
  __device__ void confirm_that_no_peer_failed() {
    if (relaxed(mine().a_peer_failed)) stop(StopReason::peer_failed, kNobody, true);
  }

  __device__ void leave() {
    if (__syncthreads_or(failed_)) clean_up(*this);
    if (threadIdx.x == 0) atomicAdd(&mine().departures, weight());
  }

 private:
  static constexpr int kEagerSpins = 64;
  static constexpr uint32_t kSpinsPerCheck = 2048;
  static constexpr uint32_t kScrubPeriod = 1 << 18;
  static constexpr uint64_t kWarningNs = 30'000'000'000;
  static constexpr uint64_t kGraceNs = 500'000'000;  // for blocks that wait for nothing, but may have died

  struct HeaderSeat {
    int peer;
    int index;  // of the packet
  };

  // The block's last threads take the headers: they are the least likely to have data too.
  __device__ static HeaderSeat header_seat() {
    const int from_end = blockDim.x - 1 - threadIdx.x;
    return {from_end / 8, from_end % 8};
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

  __device__ static unsigned long long weight() {
    return blockIdx.x == 0 ? kMaxCudaBlocks + 1 - gridDim.x : 1;
  }

  __device__ bool is_earlier(uint32_t call) const { return (call != 0) & (call != flag()); }

  __device__ uint64_t claim() const { return uint64_t{flag()} << 32; }

  __device__ void tell_peers(uint64_t word) const {
    for (int peer = threadIdx.x % kWarp; peer < team_.ranks; peer += kWarp)
      relaxed(team_.workspace(peer).steps[blockIdx.x][team_.rank]) = word;
  }

  // Spins until `missing` returns kNobody in place of a peer, or until this thread gives up.
  template <class Missing>
  __device__ void wait(const Missing& missing, bool peer_has_entered = true) {
    uint64_t since = 0;
    StopReason reason = StopReason::none;
    for (uint32_t spins = 1;; ++spins) {
      const int peer = missing();
      if (peer == kNobody) return;
      // A reason counts only if one more look has failed: a peer may have sent its last packet and then left.
      if (reason != StopReason::none) return stop(reason, peer, peer_has_entered);
      if (spins % kSpinsPerCheck == 0) reason = reason_to_stop(peer, peer_has_entered, since);
    }
  }

  // The next four are out of line, since a short call pays for every instruction that it must jump over. They
  // take a copy, so that the original can stay in registers.
  __device__ __noinline__ static Packet await_packet(BlockProtocol block, const Packet* slot, int peer,
                                                     bool peer_has_entered) {
    Packet packet;
    block.wait([&] { return has_flag(packet = load_packet(slot), block.flag()) ? kNobody : peer; },
               peer_has_entered);
    return packet;
  }

  __device__ __noinline__ static void stop_at_mismatch(BlockProtocol block) {
    block.stop(StopReason::mismatch, kNobody, true);
  }

  __device__ __noinline__ static void clean_up(BlockProtocol block) {
    if (block.is_after_failure_) block.fill_with_nan(blockIdx.x, gridDim.x);
    if (block.shared_.failure.reason == 0) return;
    block.report_failure();
    hold_stream(*block.team_.host);  // later kernels come behind this one
  }

  // Flags repeat after 2^31 calls, so none may stay that long. Peers write to these only after this header.
  __device__ __noinline__ static void scrub(BlockProtocol block) {
    Workspace& mine = block.mine();
    Packet* const next_call = mine.packets[block.parity() ^ 1][0];
    for (size_t i = threadIdx.x; i < 2 * kPacketsPerShot; i += blockDim.x) next_call[i] = {};
    for (size_t i = threadIdx.x; i < kMaxCudaBlocks * kMaxCudaRanks; i += blockDim.x) mine.steps[0][i] = 0;
    fence();
    __syncthreads();
  }

  __device__ HostWords::Report report(StopReason reason, int peer, bool peer_has_entered) const {
    const uint64_t sequence = (shared_.ticket & ~kFailedBit) / kMaxCudaBlocks + 1;
    return {
        static_cast<uint32_t>(reason), peer, peer_has_entered, sequence, call_.collective, team_.timeout_ns};
  }

  __device__ static void publish(HostWords::Report& to, HostWords::Report report) {
    const uint32_t reason = report.reason;
    report.reason = 0;
    to = report;
    fence();
    relaxed(to.reason) = reason;
  }

  __device__ StopReason reason_to_stop(int peer, bool peer_has_entered, uint64_t& since) const {
    if (relaxed(team_.host->abort) || (relaxed(mine().tickets) & kFailedBit)) return StopReason::aborted;
    if (relaxed(mine().a_peer_failed)) return StopReason::peer_failed;
    if (relaxed(team_.host->gone) >> peer & 1) return StopReason::peer_gone;
    const uint64_t waited = waited_ns(*team_.host, since);
    if (is_overdue(*team_.host, waited, team_.timeout_ns)) return StopReason::timeout;
    if (waited > 0)
      relaxed(team_.host->pulse) = uint64_t{sequence_} << 32 | static_cast<uint32_t>((since + waited) >> 20);
    if (waited >= kWarningNs && blockIdx.x == 0 && !relaxed(team_.host->late.reason)) {
      publish(team_.host->late, report(StopReason::timeout, peer, peer_has_entered));
    }
    return StopReason::none;
  }

  __device__ void stop(StopReason reason, int peer, bool peer_has_entered) {
    failed_ = true;
    const bool first = !(atomicOr(&mine().tickets, kFailedBit) & kFailedBit);
    if (!first) return;
    shared_.failure = report(reason, peer, peer_has_entered);
    relaxed(mine().failed_call) = flag();
  }

  __device__ void report_failure() {
    if (const int member = threadIdx.x; member < team_.ranks) {
      team_.host->signatures[member] = header(member).signature;
      relaxed(team_.workspace(member).a_peer_failed) = 1;
      full_fence();
    }
    __syncthreads();
    if (threadIdx.x == 0) publish(team_.host->failure, shared_.failure);
    const uint64_t since = nanoseconds();
    const auto linger = [&](const auto& is_busy) {
      while (is_busy() && nanoseconds() - since < kGraceNs) {
      }
    };
    for (int i = threadIdx.x; i < gridDim.x * team_.ranks; i += blockDim.x)
      linger([&] { return load_acquire(&mine().steps[i / team_.ranks][i % team_.ranks]) == claim(); });
    // In place, a block that is still at work would send the NaNs on as its input.
    const uint64_t others_left = shared_.failure.sequence * kMaxCudaBlocks - weight();
    if (threadIdx.x == 0) linger([&] { return relaxed(mine().departures) < others_left; });
    __syncthreads();
    fill_with_nan(0, 1);
  }

  // All ones is a NaN in every floating type. A broadcast's root has no output.
  __device__ void fill_with_nan(int block, int blocks) const {
    const Collective& collective = call_.collective;
    if (!is_floating(collective.type) || call_.out == nullptr) return;
    if (collective.kind == CollectiveKind::broadcast && collective.root == team_.rank) return;
    const size_t bytes = collective.output_bytes(team_.ranks);
    const size_t vectors = is_aligned(call_.out, 16) ? bytes / 16 : 0;
    const size_t first = size_t{blockDim.x} * block + threadIdx.x;
    const size_t threads = size_t{blockDim.x} * blocks;
    for (size_t i = first; i < vectors; i += threads)
      reinterpret_cast<uint4*>(call_.out)[i] = {~0U, ~0U, ~0U, ~0U};
    for (size_t i = vectors * 16 + first; i < bytes; i += threads) call_.out[i] = std::byte{0xff};
  }

  const TeamView& team_;
  const Call& call_;
  BlockState& shared_;
  uint32_t sequence_;    // its low bits
  bool failed_ = false;  // as far as this thread knows
  bool is_after_failure_ = false;
  // This thread's packet of the headers, if it has one.
  uint64_t header_word_;
  const Packet* header_in_;
  Packet* header_out_;
};

}  // namespace weft::cuda
