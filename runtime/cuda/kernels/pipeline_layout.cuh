// Where the data of each step of the pipeline kernel lies.
//
//                                  contribute   produce   collect
//   all-reduce, reduce             yes          fold      the owners' results
//   reduce-scatter                 yes          fold
//   all-gather, gather, broadcast               copy      the owners' results
//   all-to-all, scatter            yes                    the contributions
//
// A zero-copy call reads the peers' own inputs, so it has one stage and no flags between its steps. A
// zero-copy all-reduce pushes: it folds into every rank's output.
#pragma once

#include "runtime/cuda/kernels/pipeline_kernel.h"
#include "runtime/cuda/kernels/primitives/block_copy.cuh"
#include "runtime/cuda/kernels/primitives/headers.cuh"
#include "runtime/cuda/kernels/primitives/peer_pointer.cuh"

namespace weft::cuda {

// All that the working warps know of a step. An Entry for each rank follows it.
struct StepWork {
  struct Entry {
    const std::byte* source;
    std::byte* destination;
    Copy into_staging;
    Copy into_output;
  };

  __device__ Entry& operator[](int index) { return reinterpret_cast<Entry*>(this + 1)[index]; }
  __device__ const volatile Entry& operator[](int index) const volatile {
    return reinterpret_cast<const volatile Entry*>(this + 1)[index];
  }

  bool is_last;
  bool fold_is_aligned;
  int longest_copy;
  int fold_bytes;
  // The entries in use, but for the sources, of which there is one for each rank.
  int destinations;
  int into_staging;
  int into_output;
  CachePolicy source_policy;
  CachePolicy result_policy;
};

// A block's dynamic shared memory: each rank's header, each rank's parts of the windows, and two steps.
struct PipelineMemory {
  struct Parts {
    std::byte* in;
    std::byte* out;
  };

  WEFT_HOST_DEVICE int step_offset(int parity) const {
    return ranks * int{sizeof(Header) + sizeof(Parts)} +
           parity * (int{sizeof(StepWork)} + ranks * int{sizeof(StepWork::Entry)});
  }
  __device__ Parts& parts(int rank) const {
    return reinterpret_cast<Parts*>(dynamic_shared() + ranks * int{sizeof(Header)})[rank];
  }
  __device__ StepWork& step(int parity) const {
    return *reinterpret_cast<StepWork*>(dynamic_shared() + step_offset(parity));
  }

  int ranks;
};

// For one warp.
class PipelineLayout {
 public:
  // Steps between a write and its peers' reads. The news that they have read takes as long again.
  static constexpr int kLag = kCudaSlots / 2;

  __device__ PipelineLayout(const PipelineArguments& arguments, bool zero_copy)
      : arguments_(arguments),
        team_(arguments.team),
        call_(arguments.call),
        slicing_(zero_copy ? arguments.zero_copy : arguments.staged),
        zero_copy_(zero_copy) {}

  __device__ bool is_last(int step) const { return slice(step + 1 - collect_lag()) >= slices(); }

  __device__ bool pushes() const { return zero_copy_ && kind() == CollectiveKind::all_reduce; }

  // Whether peers read what this step writes.
  __device__ bool publishes_in(int step) const {
    return (contributes() && has_round(step)) ||
           (produces() && collects() && has_round(step - produce_lag()));
  }

  __device__ void lay_out(int step, StepWork& work) const {
    if (lane() == 0) {
      work.is_last = is_last(step);
      work.longest_copy = static_cast<int>(slicing_.share_bytes());
      work.fold_bytes = work.into_staging = work.into_output = 0;
    }
    if (contributes() && has_round(step) && call_.collective.has_input(team_.rank))
      lay_out_contributions(step, work);
    if (produces() && has_round(step - produce_lag())) {
      folds() ? lay_out_fold(step - produce_lag(), work) : lay_out_own_share(step, work);
    }
    if (collects() && has_round(step - collect_lag()) && call_.collective.has_output(team_.rank))
      lay_out_collections(step - collect_lag(), work);
  }

 private:
  __device__ CollectiveKind kind() const { return call_.collective.kind; }
  __device__ bool folds() const { return reduces(kind()); }
  __device__ bool contributes() const { return contributes_shares(kind()) && !zero_copy_; }
  __device__ bool produces() const { return folds() || !(zero_copy_ || contributes_shares(kind())); }
  __device__ bool collects() const { return kind() != CollectiveKind::reduce_scatter && !pushes(); }
  __device__ int produce_lag() const { return contributes() ? kLag : 0; }
  __device__ int collect_lag() const { return produce_lag() + (produces() && collects() ? kLag : 0); }

  __device__ static int lane() { return threadIdx.x % kWarp; }
  __device__ static int slice(int round) { return static_cast<int>(gridDim.x * round + blockIdx.x); }
  __device__ int slices() const { return static_cast<int>(slicing_.slices()); }
  __device__ bool has_round(int round) const { return round >= 0 && slice(round) < slices(); }

  // Each rank starts with the next, so that they do not all read from one GPU.
  __device__ int peer_at(int index) const {
    const int peer = team_.rank + 1 + index;
    return peer < team_.ranks ? peer : peer - team_.ranks;
  }

  __device__ void lay_out_contributions(int round, StepWork& work) const {
    if (lane() == 0) work.into_staging = team_.ranks - 1;
#pragma unroll 1
    for (int index = lane(); index < team_.ranks - 1; index += kWarp) {
      const int owner = peer_at(index);
      const ByteRange share = slicing_.share(slice(round), owner);
      work[index].into_staging = {slot(team_.rank, round, 1 + owner), call_.in + share.offset, share.bytes};
    }
  }

  __device__ void lay_out_own_share(int round, StepWork& work) const {
    if (lane() != 0) return;
    work.into_staging = 1;
    work[0].into_staging = {slot(team_.rank, round, 0), call_.in + slicing_.offset_in_part(slice(round)),
                            slicing_.share(slice(round), team_.rank).bytes};
  }

  __device__ void lay_out_fold(int round, StepWork& work) const {
    const int destinations = pushes() ? team_.ranks : 1;
    bool aligned = true;
#pragma unroll 1
    for (int index = lane(); index < team_.ranks; index += kWarp) {
      aligned &= is_aligned(work[index].source = contribution_of(index, round), 16);
      if (index < destinations)
        aligned &= is_aligned(work[index].destination = result_for(peer_at(index), round), 16);
    }
    aligned = __all_sync(~0U, aligned);
    if (lane() != 0) return;
    work.fold_is_aligned = aligned;
    work.source_policy = zero_copy_ && arguments_.is_long ? evict_normal() : evict_first();
    work.result_policy = collects() ? evict_normal() : evict_first();
    work.fold_bytes = static_cast<int>(slicing_.share(slice(round), team_.rank).bytes);
    work.destinations = destinations;
  }

  // Only a call that pushes has one for each peer.
  __device__ std::byte* result_for(int peer, int round) const {
    if (collects()) return slot(team_.rank, round, 0);
    if (!pushes()) return call_.out + slicing_.offset_in_part(slice(round));
    return output_of(peer) + slicing_.share(slice(round), team_.rank).offset;
  }

  __device__ void lay_out_collections(int round, StepWork& work) const {
    const bool from_root = kind() == CollectiveKind::broadcast || kind() == CollectiveKind::scatter;
    const int count = from_root ? 1 : team_.ranks;
    if (lane() == 0) work.into_output = count;
    const size_t in_part = slicing_.offset_in_part(slice(round));
#pragma unroll 1
    for (int index = lane(); index < count; index += kWarp) {
      const int peer = from_root ? call_.collective.root : peer_at(index);
      const ByteRange share = slicing_.share(slice(round), peer);
      const std::byte* from = slot(peer, round, 0);
      if (!folds() && contributes_shares(kind())) {
        from = contribution_of(peer, round);
      } else if (!folds() && (zero_copy_ || peer == team_.rank)) {
        from = input_of(peer) + in_part;
      }
      work[index].into_output = {call_.out + (from_root ? in_part : share.offset), from, share.bytes};
    }
  }

  // A block uses its slots in turn. Each holds the result and, if the call has contributions, one for every
  // owner.
  __device__ std::byte* slot(int rank, int round, int share) const {
    const uint32_t shares = contributes_shares(kind()) ? 1 + team_.ranks : 1;
    const uint32_t cell =
        (blockIdx.x * kCudaSlots + static_cast<uint32_t>(round) % kCudaSlots) * shares + share;
    return team_.workspace(rank).staging + cell * static_cast<uint32_t>(slicing_.share_bytes());
  }

  __device__ const PipelineMemory::Parts& parts(int rank) const {
    return PipelineMemory{team_.ranks}.parts(rank);
  }

  __device__ const std::byte* input_of(int rank) const {
    return rank == team_.rank ? call_.in : parts(rank).in + HeaderExchange::of(rank).buffers.in_offset;
  }

  __device__ std::byte* output_of(int rank) const {
    return rank == team_.rank ? call_.out : parts(rank).out + HeaderExchange::of(rank).buffers.out_offset;
  }

  // What that rank has for this one.
  __device__ const std::byte* contribution_of(int rank, int round) const {
    if (!zero_copy_ && rank != team_.rank) return slot(rank, round, 1 + team_.rank);
    return input_of(rank) + slicing_.share(slice(round), team_.rank).offset;
  }

  const PipelineArguments& arguments_;
  const TeamView& team_;
  const Call& call_;
  const Slicing& slicing_;
  bool zero_copy_;
};

}  // namespace weft::cuda
