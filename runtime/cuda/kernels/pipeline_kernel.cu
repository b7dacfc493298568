// Long calls. A rank contributes a slice of each part to its owner's staging, folds what it has been given,
// and collects the owners' results. No byte crosses a link more often than it must.
#include "runtime/cuda/kernels/pipeline_kernel.h"
#include "runtime/cuda/kernels/primitives/steps.cuh"
#include "runtime/cuda/kernels/zero_copy.cuh"

namespace weft::cuda {
namespace {

// One slice of every part, and the slot of staging that it passes through.
class Slice {
 public:
  __device__ Slice(const PipelineArguments& arguments, Round round)
      : arguments_(arguments),
        offset_(size_t{arguments.slices.bytes} * round.slice),
        first_cell_(round.slot * arguments.cells) {}

  // The values that it copies are Widening times as long as the input's.
  template <bool Collects, int Widening = 1>
  __device__ __forceinline__ void copy(const StagedCopies& copies) const {
    const TeamView& team = arguments_.team;
    const auto copy_at = [&](int part) {
      const int peer = wrap(copies.first_peer + part, team.ranks);
      const size_t start = part * arguments_.part_bytes + offset_;
      const int bytes = Widening * min(arguments_.slices.bytes_at(offset_, arguments_.part_bytes),
                                       arguments_.slices.bytes_at(start, copies.bytes));
      std::byte* const buffer = copies.buffer + start * Widening;
      if (peer == team.rank && copies.own != nullptr)
        return Copy{buffer, copies.own + offset_ * Widening, bytes};
      std::byte* const staged = cell(copies.is_local ? team.rank : peer,
                                     copies.cell == StagedCopies::kPeersCell ? peer : copies.cell);
      return Collects ? Copy{buffer, staged, bytes} : Copy{staged, buffer, bytes};
    };
    copy_all(copy_at, copies.parts, copies.first_part, arguments_.slices.bytes * Widening,
             kCudaWorkerThreads / kWarp,
             Collects ? Policies{copies.is_local ? evict_first() : evict_normal(), evict_first()}
                      : Policies{evict_first(), evict_normal()});
  }

  template <class T>
  __device__ __forceinline__ void fold() const {
    const int bytes = arguments_.slices.bytes_at(offset_, arguments_.fold.bytes);
    with_operator<T>(op(), [&](auto known) {
      fold_bytes<T, decltype(known)::value>(*this, bytes, arguments_.fold.is_aligned);
    });
  }

  template <class T>
  __device__ __forceinline__ void fold_and_widen() const {
    const int bytes = arguments_.slices.bytes_at(offset_, arguments_.fold.bytes);
    const int in_vectors = arguments_.fold.is_aligned ? bytes / 16 * 16 : 0;
    widen_range<T, FoldVector<T>, uint4>(0, in_vectors);
    widen_range<T, T, float>(in_vectors, bytes);
  }

  // For fold_bytes().
  __device__ int ranks() const { return arguments_.team.ranks; }
  __device__ ReduceOp op() const { return arguments_.call.collective.op; }
  __device__ static int threads() { return kCudaWorkerThreads; }

  template <class Raw>
  __device__ Raw load(int rank, int at) const {
    const int me = arguments_.team.rank;
    return load_data<Raw>((rank == me ? arguments_.fold.own + offset_ : cell(me, rank)) + at, evict_first());
  }

  template <int MostRanks, class Raw>
  __device__ void deliver(int at, Raw result) const {
    const StagedFold& fold = arguments_.fold;
    if (fold.is_collected) store_data(cell(arguments_.team.rank, ranks()) + at, result, evict_normal());
    if (fold.out != nullptr) store_data(fold.out + offset_ + at, result, evict_first());
  }

 private:
  template <class T, class Raw, class Unit>
  __device__ __forceinline__ void widen_range(int begin, int end) const {
    constexpr int kWidening = sizeof(float) / sizeof(T);
    using Units = Lanes<Unit, sizeof(Raw) * kWidening / sizeof(Unit)>;
    const StagedFold& fold = arguments_.fold;
    fold_unrounded<T, ReduceOp::sum, Raw>(*this, begin, end, [&](int at, const auto& total) {
      const Units units = finish<float, Units>(total, op() == ReduceOp::average ? ranks() : 1);
      size_t to = size_t{kWidening} * at;
#pragma unroll
      for (const Unit unit : units.at) {
        if (fold.is_collected) store_data(cell(arguments_.team.rank, ranks()) + to, unit, evict_normal());
        store_data(fold.out + offset_ * kWidening + to, unit, evict_first());
        to += sizeof unit;
      }
    });
  }

  __device__ std::byte* cell(int rank, int index) const {
    return arguments_.team.workspace(rank).staging + (first_cell_ + index) * arguments_.slices.bytes;
  }

  const PipelineArguments& arguments_;
  size_t offset_;
  uint32_t first_cell_;
};

template <class T>
__device__ __forceinline__ void stage(const PipelineArguments& arguments, CallBlock& block) {
  run_steps(
      block, arguments.slices, arguments.fold.is_collected, kCudaWorkerThreads / kWarp, Everyone(),
      [&](Round round) { Slice(arguments, round).copy<false>(arguments.contribute); },
      [&](Round round) {
        if (arguments.fold.bytes > 0) Slice(arguments, round).fold<T>();
      },
      [&](Round round) { Slice(arguments, round).copy<true>(arguments.collect); });
}

// Two blocks fit on an SM; BlockClaim counts on that.
template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    pipeline_kernel(const PipelineArguments __grid_constant__ arguments) {
  const Call& call = arguments.call;
  ZeroCopy zero_copy(arguments.zero_copy, arguments.team, call);
  CallBlock block(arguments.team, call.collective);
  const HeaderExchange headers(block, {call.collective, call.factor, arguments.zero_copy.buffers});
  block.begin();
  if (!block.failed()) {
    if (!arguments.zero_copy.is_possible()) {
      headers.announce(block);
      headers.meet(block, [] { return true; });
    } else if (__builtin_expect(zero_copy.meet(block, headers), true)) {
      zero_copy.run<T>(block);
      return block.leave(NanOutput{arguments.team, call});
    }
    if (!block.failed()) stage<T>(arguments, block);
  }
  block.leave(NanOutput{arguments.team, call});
}

// For sums of narrow floats into float32.
template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    widening_kernel(const PipelineArguments __grid_constant__ arguments) {
  const Call& call = arguments.call;
  CallBlock block(arguments.team, call.collective);
  const HeaderExchange headers(block, {call.collective, call.factor});
  block.begin();
  if (!block.failed()) headers.announce(block);
  if (!block.failed() && headers.meet(block, [] { return true; })) {
    run_steps(
        block, arguments.slices, arguments.fold.is_collected, kCudaWorkerThreads / kWarp, Everyone(),
        [&](Round round) { Slice(arguments, round).copy<false>(arguments.contribute); },
        [&](Round round) { Slice(arguments, round).fold_and_widen<T>(); },
        [&](Round round) {
          Slice(arguments, round).copy<true, sizeof(float) / sizeof(T)>(arguments.collect);
        });
  }
  block.leave(NanOutput{arguments.team, call});
}

}  // namespace

EntryPoint<PipelineArguments> widening_kernel_for(DataType type) {
  if (type == DataType::bfloat16) return {kListed<widening_kernel<BFloat16>>};
  if (type == DataType::float16) return {kListed<widening_kernel<Float16>>};
  if (type == DataType::float8_e4m3) return {kListed<widening_kernel<Float8E4M3>>};
  return {kListed<widening_kernel<Float8E5M2>>};
}

EntryPoint<PipelineArguments> pipeline_kernel_for(DataType type) {
  return {visit_type(type, []<class T>(std::type_identity<T>) { return kListed<pipeline_kernel<T>>; })};
}

}  // namespace weft::cuda
