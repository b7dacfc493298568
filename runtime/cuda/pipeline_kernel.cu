// Large calls. A rank contributes each peer's share of a slice, folds its own share, and collects the peers'
// results. Each block takes every gridDim-th slice, and in one step does each stage on a different one. Each
// byte crosses between two GPUs once.
//
// A fence and a flag take about as long as a step. So the block's last warp, the foreman, trades flags and
// lays out the next step while the others move data. That also leaves their registers to the loads in flight:
// a spilled value would come back from L2, because every acquire empties L1.
#include "runtime/cuda/device_fold.cuh"
#include "runtime/cuda/pipeline_layout.cuh"

namespace weft::cuda {
namespace {

template <class T, ReduceOp Op, class Raw>
__device__ __forceinline__ void fold_range(const PipelineArguments& arguments, const BlockProtocol& block,
                                           const StepWork& work, int begin, int end) {
  const int ranks = arguments.team.ranks;
  const Collective& collective = arguments.call.collective;
  const volatile StepWork& addresses = work;  // read again each time, and not kept in registers
#pragma unroll 1
  for (int at = begin + threadIdx.x * sizeof(Raw); at < end; at += kCudaWorkerThreads * sizeof(Raw)) {
    const Raw result =
        fold_ranks<T, Op, Raw>(&block.header(0), collective.op, ranks, [&](int first, auto& values) {
          const CachePolicy policy = addresses.source_policy;
#pragma unroll
          for (int i = 0; i < kGroup; ++i) {
            values[i] = {};
            if (first + i < ranks) values[i] = load_data<Raw>(addresses.sources[first + i] + at, policy);
          }
        });
    const CachePolicy policy = addresses.result_policy;
#pragma unroll 1
    for (int i = 0; i < addresses.destination_count; ++i)
      store_data(addresses.destinations[i] + at, result, policy);
  }
}

template <class T>
__device__ __forceinline__ void fold_share(const PipelineArguments& arguments, const BlockProtocol& block,
                                           const StepWork& work) {
  // Sixteen 8-bit values would take too many registers once they are widened.
  using Vector = std::conditional_t<sizeof(T) == 1, uint2, uint4>;
  const auto in_vectors = [&] { return work.fold_is_aligned ? work.fold_bytes / 16 * 16 : 0; };
  with_operator<T>(arguments.call.collective.op, [&](auto op) {
    fold_range<T, decltype(op)::value, Vector>(arguments, block, work, 0, in_vectors());
    fold_range<T, decltype(op)::value, T>(arguments, block, work, in_vectors(), work.fold_bytes);
  });
}

template <class T>
__device__ __forceinline__ void move_data(const PipelineArguments& arguments, const BlockProtocol& block,
                                          const StepWork& work) {
  const int share = work.longest_copy;
  copy_all(work.into_staging.copies, work.into_staging.count, share, {evict_first(), evict_normal()});
  if (work.fold_bytes > 0) fold_share<T>(arguments, block, work);
  copy_all(work.into_output.copies, work.into_output.count, share, {evict_normal(), evict_first()});
}

__device__ __forceinline__ void lead(const PipelineLayout& layout, BlockProtocol& block, int step,
                                     StepWork& work) {
  const bool trades = layout.publishes_in(step - 2);
  if (trades) block.raise_flags(step - 1);
  layout.lay_out(step, work);
  if (trades) block.await_flags(step - 1);
  if (step > 0 && layout.pushes()) block.confirm_that_no_peer_failed();
}

template <class T>
__device__ __forceinline__ void run_pipeline(const PipelineArguments& arguments, BlockProtocol& block) {
  __shared__ StepWork work[2];
  block.announce(arguments.offer.in_buffer != 0);
  if (!block.meet([] { return true; })) return;
  const int ranks = arguments.team.ranks;
  const bool direct =
      arguments.offer.in_buffer != 0 &&
      __syncthreads_and(threadIdx.x >= ranks || block.header(threadIdx.x).offer.matches(arguments.offer));
  if (direct) block.acquire_headers();
  // Beside the foreman's first layout, since both take long.
  if (threadIdx.x < kWarp && PipelineLayout(arguments, block, direct).pushes()) {
    block.claim_outputs();
    block.confirm_that_no_peer_failed();
  }

  const bool is_foreman = threadIdx.x >= kCudaWorkerThreads;
  int steps = 0;
  for (bool is_last = false; !is_last; ++steps) {
    StepWork& step = work[steps & 1];
    if (is_foreman) lead(PipelineLayout(arguments, block, direct), block, steps, step);
    if (!block.sync()) {
      if (direct && is_foreman) block.withdraw_claim();
      return;
    }
    if (!is_foreman) move_data<T>(arguments, block, step);
    is_last = step.is_last;
  }
  // Staging is safe until the next call's headers have met, but the caller's buffers only until this kernel
  // ends.
  if (!direct || !block.sync()) return;
  if (is_foreman) {
    block.raise_flags(steps);
    block.await_flags(steps);
  }
  if (block.sync() && threadIdx.x == 0) block.confirm_that_no_peer_failed();
}

// Two blocks fit on an SM; BlockBudget counts on that.
template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    pipeline_kernel(const __grid_constant__ PipelineArguments arguments) {
  __shared__ BlockState state;
  BlockProtocol block(arguments.team, arguments.call, arguments.offer, state);
  block.begin();
  if (!block.failed()) run_pipeline<T>(arguments, block);
  block.leave();
}

}  // namespace

const void* pipeline_kernel_for(DataType type) {
  return visit_type(type, []<class T>(std::type_identity<T>) {
    return reinterpret_cast<const void*>(&pipeline_kernel<T>);
  });
}

}  // namespace weft::cuda
