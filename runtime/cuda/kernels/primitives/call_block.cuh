// Makes a block part of one of the communicator's calls, whatever its shape: it learns the call's sequence
// number, its waits have the call's deadline, and its failure becomes the call's.
#pragma once

#include "runtime/cuda/kernels/primitives/barrier.cuh"
#include "runtime/cuda/kernels/primitives/failure.cuh"
#include "runtime/cuda/kernels/primitives/metering.cuh"
#include "runtime/cuda/kernels/primitives/packet.cuh"

namespace weft::cuda {

// Every thread must call the constructor, begin(), sync() and leave() together.
class CallBlock {
 public:
  // The previous kernel may still be running, but all its blocks have their tickets.
  __device__ CallBlock(const TeamView& team, const Collective& signature)
      : team_(team), signature_(signature) {
    if (threadIdx.x == 0) {
      shared().ticket = atomicAdd(&team.mine().tickets, weight());
      shared().failure.reason = 0;
    }
    if (is_timekeeper()) count_call(team.metering);
    __syncthreads();
    sequence_ = static_cast<uint32_t>(shared().ticket / kMaxCudaBlocks) + 1;
  }

  // The caller's buffers and the peers' workspaces may be touched only after this.
  __device__ void begin() {
    await_previous_kernel();
    const uint32_t failed_call = load_relaxed(&team_.mine().failed_call);
    if (is_timekeeper()) shared().began_ns = nanoseconds();  // while that load is on its way
    failed_ = is_after_failure_ =
        (shared().ticket & kFailedBit) | ((failed_call != 0) & (failed_call != flag()));
  }

  __device__ const TeamView& team() const { return team_; }
  __device__ int parity() const { return sequence_ & 1; }
  __device__ uint32_t flag() const { return sequence_ | 1U << 31; }  // never that of cleared memory
  __device__ PeerBarrier barrier(int block) const { return {team_, flag(), block}; }
  // As far as this thread knows.
  __device__ bool failed() const { return failed_; }

  // False if any thread has given up.
  __device__ bool sync() {
    failed_ = __syncthreads_or(failed_);
    return !failed_;
  }

  // As bounded_wait(). If that stops, this thread has failed.
  template <class Missing>
  __device__ void wait(const Missing& missing, bool peer_has_entered = true) {
    WaitClock clock;
    const Stop end =
        bounded_wait(missing, [&](int peer) { return reason_to_stop(clock, peer, peer_has_entered); });
    if (end.reason != StopReason::none) stop(end, peer_has_entered);
  }

  // For one warp.
  template <class TakesPart = Everyone>
  __device__ void await_peers(int block, uint32_t step, const TakesPart& takes_part = {}) {
    barrier(block).await(
        step, [&](int peer) { failed_ |= !await_arrival(*this, block, peer, step); }, takes_part);
  }

  // The payload that `peer` sends to `slot`, unless this thread gives up. `seen` is an earlier look at it.
  __device__ uint64_t receive(const Packet* slot, Packet seen, int peer, bool peer_has_entered = true) {
    if (!has_flag(seen, flag())) {
      seen = await_packet(*this, slot, peer, peer_has_entered);
      failed_ |= !has_flag(seen, flag());
    }
    return payload_of(seen);
  }

  // For a thread that knows that another has stopped the call.
  __device__ void note_failure() { failed_ = true; }

  // Returns whether this is the communicator's first failure.
  __device__ bool stop(Stop why, bool peer_has_entered = true) {
    failed_ = true;
    return stop_call(*this, why, peer_has_entered);
  }

  // A peer that gave up may overwrite its own buffers, or use them for something else.
  __device__ bool a_peer_has_failed() const { return load_relaxed(&team_.mine().a_peer_failed) != 0; }
  __device__ void confirm_that_no_peer_failed() {
    if (a_peer_has_failed()) stop({StopReason::peer_failed});
  }

  // Flags repeat after 2^31 calls, so none may stay that long. This must come before the call's header, after
  // which peers may write the next call's.
  __device__ void wipe_old_flags() const {
    if (sequence_ % kWipePeriod < 2 && blockIdx.x == 0) wipe(*this);
  }

  // After a failure, `spoil(thread, threads)` is to make the output unfit for use.
  template <class Spoil>
  __device__ void leave(Spoil spoil) {
    if (__syncthreads_or(failed_)) clean_up(*this, spoil);
    if (threadIdx.x == 0) atomicAdd(&team_.mine().departures, weight());
    if (is_timekeeper()) add_time_since(team_.metering, shared().began_ns);
  }

 private:
  static constexpr uint32_t kWipePeriod = 1 << 18;
  static constexpr uint64_t kWarningNs = 30'000'000'000;
  static constexpr uint64_t kGraceNs = 500'000'000;  // for blocks that wait for nothing, but may have died

  struct Shared {
    unsigned long long ticket;
    uint64_t began_ns;
    HostWords::Report failure;  // has a reason only in the first block of the communicator to fail
  };

  __device__ static Shared& shared() { return block_shared<Shared>(); }
  __device__ static unsigned long long weight() {
    return blockIdx.x == 0 ? kMaxCudaBlocks + 1 - gridDim.x : 1;
  }

  // The last thread has the least else to do.
  __device__ bool is_timekeeper() const {
    return threadIdx.x == blockDim.x - 1 && blockIdx.x == 0 && team_.metering.meter != nullptr;
  }

  // The next five are out of line, since a short call pays for every instruction that it must jump over.
  // They take a copy, so that the original can stay in registers.

  __device__ __noinline__ static Packet await_packet(CallBlock block, const Packet* slot, int peer,
                                                     bool peer_has_entered) {
    Packet packet;
    block.wait([&] { return has_flag(packet = load_packet(slot), block.flag()) ? kNobody : peer; },
               peer_has_entered);
    return packet;
  }

  __device__ __noinline__ static bool await_arrival(CallBlock block, int planned, int peer, uint32_t step) {
    block.wait([&] { return block.barrier(planned).has_arrived(peer, step) ? kNobody : peer; });
    return !block.failed_;
  }

  __device__ __noinline__ static bool stop_call(CallBlock block, Stop why, bool peer_has_entered) {
    Workspace& mine = block.team_.mine();
    if (atomicOr(&mine.tickets, kFailedBit) & kFailedBit) return false;
    shared().failure = block.report(why, peer_has_entered);
    store_relaxed(&mine.failed_call, block.flag());
    return true;
  }

  template <class Spoil>
  __device__ __noinline__ static void clean_up(CallBlock block, Spoil spoil) {
    if (block.is_after_failure_)
      spoil(size_t{blockDim.x} * blockIdx.x + threadIdx.x, size_t{blockDim.x} * gridDim.x);
    if (shared().failure.reason == 0) return;
    block.report_failure();
    spoil(threadIdx.x, blockDim.x);
    hold_stream(*block.team_.host);  // later kernels come behind this one
  }

  __device__ __noinline__ static void wipe(CallBlock block) {
    Workspace& mine = block.team_.mine();
    Packet* const next_call = mine.packets[block.parity() ^ 1][0];
    for (size_t i = threadIdx.x; i < 2 * kPacketsPerShot; i += blockDim.x) store_plain(next_call + i, {});
    for (int i = threadIdx.x; i < kMaxCudaBlocks * block.team_.ranks; i += blockDim.x)
      store_plain(&mine.steps[i % kMaxCudaBlocks][i / kMaxCudaBlocks], 0);
    fence();
    __syncthreads();
  }

  __device__ HostWords::Report report(Stop why, bool peer_has_entered) const {
    const uint64_t sequence = (shared().ticket & ~kFailedBit) / kMaxCudaBlocks + 1;
    if (why.reason == StopReason::peer_failed) why.peer = load_relaxed(&team_.mine().a_peer_failed) - 1;
    return {static_cast<uint32_t>(why.reason),
            why.peer,
            peer_has_entered,
            sequence,
            signature_,
            team_.timeout_ns};
  }

  // It also tells the host of a long wait.
  __device__ StopReason reason_to_stop(WaitClock& clock, int peer, bool peer_has_entered) const {
    HostWords& host = *team_.host;
    if (load_relaxed(&team_.mine().tickets) & kFailedBit) return StopReason::aborted;
    if (a_peer_has_failed()) return StopReason::peer_failed;
    // Another block of this rank may be waiting for a peer, and its verdict is then the right one.
    const StopReason reason =
        clock.reason_to_stop(host, peer, team_.timeout_ns, peer == team_.rank ? kGraceNs : 0);
    if (reason != StopReason::none || clock.waited_ns() == 0) return reason;
    store_relaxed(&host.pulse, uint64_t{sequence_} << 32 | static_cast<uint32_t>(clock.now_ns() >> 20));
    if (clock.waited_ns() >= kWarningNs && blockIdx.x == 0 && !load_relaxed(&host.late.reason))
      publish(host.late, report({StopReason::timeout, peer}, peer_has_entered));
    return StopReason::none;
  }

  // Returns once nobody else writes to the output.
  __device__ void report_failure() const {
    const HostWords::Report& failure = shared().failure;
    const int first = failure.reason == uint32_t(StopReason::peer_failed) ? failure.peer : team_.rank;
    for (int peer = threadIdx.x; peer < team_.ranks; peer += blockDim.x) {
      store_relaxed(&team_.workspace(peer).a_peer_failed, first + 1);
      full_fence();
    }
    __syncthreads();
    if (threadIdx.x == 0) publish(team_.host->failure, failure);

    const uint64_t since = nanoseconds();
    const auto linger = [&](const auto& is_busy) {
      while (is_busy() && nanoseconds() - since < kGraceNs) {
      }
    };
    linger([&] { return nanoseconds() - since < PeerBarrier::kClaimTravelsNs; });
    for (int i = threadIdx.x; i < team_.most_blocks * team_.ranks; i += blockDim.x)
      linger([&] { return barrier(i / team_.ranks).is_claimed_by(i % team_.ranks); });
    fence();
    // In place, a block that is still at work would send the NaNs on as its input.
    const uint64_t others_left = failure.sequence * kMaxCudaBlocks - weight();
    if (threadIdx.x == 0) linger([&] { return load_relaxed(&team_.mine().departures) < others_left; });
    __syncthreads();
  }

  const TeamView& team_;
  const Collective& signature_;
  uint32_t sequence_;  // its low bits
  bool failed_ = false;
  bool is_after_failure_ = false;
};

// For CallBlock::leave(). A broadcast's root has no output.
struct NanOutput {
  __device__ void operator()(size_t thread, size_t threads) const {
    const Collective& collective = call.collective;
    if (!is_floating(collective.type) || call.out == nullptr) return;
    if (collective.kind == CollectiveKind::broadcast && collective.root == team.rank) return;
    fill_with_nan(call.out, collective.output_bytes(team.ranks), thread, threads);
  }

  const TeamView& team;
  const Call& call;
};

}  // namespace weft::cuda
