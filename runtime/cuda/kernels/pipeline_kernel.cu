// Large calls. A rank contributes each peer's share of a slice, folds its own share, and collects the peers'
// results. Each block takes every gridDim-th slice, and in one step does each stage on a different one. Each
// byte crosses between two GPUs once.
//
// A fence and a flag take about as long as a step. So the block's last warp, the control warp, trades flags
// and lays out the next step while the others move data. That also leaves their registers to the loads in
// flight: a spilled value would come back from L2, because every acquire empties L1.
#include "runtime/cuda/kernels/pipeline_layout.cuh"
#include "runtime/cuda/kernels/primitives/fold.cuh"

namespace weft::cuda {
namespace {

template <class T, ReduceOp Op, class Raw>
__device__ __forceinline__ void fold_range(const PipelineArguments& arguments, const StepWork& step,
                                           int begin, int end) {
  const int ranks = arguments.team.ranks;
  const volatile StepWork& work = step;  // read again each time, and not kept in registers
#pragma unroll 1
  for (int at = begin + threadIdx.x * sizeof(Raw); at < end; at += kCudaWorkerThreads * sizeof(Raw)) {
    const auto load_group = [&](int first, auto& values) {
      const CachePolicy policy = work.source_policy;
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        values[i] = {};
        if (first + i < ranks) values[i] = load_data<Raw>(work[first + i].source + at, policy);
      }
    };
    const auto deliver = [&](Raw result) {
      const CachePolicy policy = work.result_policy;
#pragma unroll 1
      for (int i = 0; i < work.destinations; ++i) store_data(work[i].destination + at, result, policy);
    };
    reduce_ranks<T, Op, Raw>(
        arguments.call.collective.op, ranks, load_group,
        [](int rank) { return HeaderExchange::of(rank).factor; }, deliver);
  }
}

template <class T>
__device__ __forceinline__ void fold_share(const PipelineArguments& arguments, StepWork& work) {
  // Sixteen 8-bit values would take too many registers once they are widened.
  using Vector = std::conditional_t<sizeof(T) == 1, uint2, uint4>;
  const auto in_vectors = [&] { return work.fold_is_aligned ? work.fold_bytes / 16 * 16 : 0; };
  with_operator<T>(arguments.call.collective.op, [&](auto op) {
    fold_range<T, decltype(op)::value, Vector>(arguments, work, 0, in_vectors());
    fold_range<T, decltype(op)::value, T>(arguments, work, in_vectors(), work.fold_bytes);
  });
}

template <class T>
__device__ __forceinline__ void move_data(const PipelineArguments& arguments, StepWork& work) {
  const int share = work.longest_copy;
  copy_all([&](int i) { return work[i].into_staging; }, work.into_staging, share,
           {evict_first(), evict_normal()});
  if (work.fold_bytes > 0) fold_share<T>(arguments, work);
  copy_all([&](int i) { return work[i].into_output; }, work.into_output, share,
           {evict_normal(), evict_first()});
}

__device__ __forceinline__ void await_peers(CallBlock& block, int step) {
  block.barrier().await(step, [&](const auto& missing) { block.wait(missing); });
}

__device__ __forceinline__ void lead(const PipelineLayout& layout, CallBlock& block, int step,
                                     StepWork& work) {
  const bool trades = layout.publishes_in(step - 2);
  if (trades) block.barrier().arrive(step - 1);
  layout.lay_out(step, work);
  if (trades) await_peers(block, step - 1);
  if (step > 0 && layout.pushes()) block.confirm_that_no_peer_failed();
}

// After the headers have met.
__device__ __forceinline__ bool is_zero_copy(const PipelineArguments& arguments) {
  if (arguments.buffers.in_buffer == 0) return false;
  bool agree = true;
#pragma unroll 1
  for (int rank = threadIdx.x; rank < arguments.team.ranks; rank += blockDim.x)
    agree &= HeaderExchange::of(rank).buffers.agrees_with(arguments.buffers);
  return __syncthreads_and(agree);
}

template <class T>
__device__ __forceinline__ void run_pipeline(const PipelineArguments& arguments, CallBlock& block,
                                             const HeaderExchange& headers) {
  const PipelineMemory memory{arguments.team.ranks};
  headers.announce(block, arguments.buffers.in_buffer != 0);
#pragma unroll 1
  for (int rank = threadIdx.x; arguments.buffers.in_buffer != 0 && rank < memory.ranks; rank += blockDim.x)
    memory.parts(rank) = {peer_pointer(arguments.in_parts, rank), peer_pointer(arguments.out_parts, rank)};
  if (!headers.meet(block, [] { return true; })) return;

  const bool zero_copy = is_zero_copy(arguments);
  if (zero_copy) headers.acquire(block);
  // Beside the control warp's first layout, since both take long.
  if (threadIdx.x < kWarp && PipelineLayout(arguments, zero_copy).pushes()) {
    block.barrier().claim_outputs();
    block.confirm_that_no_peer_failed();
  }

  const bool is_control = threadIdx.x >= kCudaWorkerThreads;
  int steps = 0;
  for (bool is_last = false; !is_last; ++steps) {
    StepWork& step = memory.step(steps & 1);
    if (is_control) lead(PipelineLayout(arguments, zero_copy), block, steps, step);
    if (!block.sync()) {
      if (zero_copy && is_control) block.barrier().withdraw_claim();
      return;
    }
    if (!is_control) move_data<T>(arguments, step);
    is_last = step.is_last;
  }

  // Staging is safe until the next call's headers have met, but the caller's buffers only until this kernel
  // ends.
  if (!zero_copy || !block.sync()) return;
  if (is_control) {
    block.barrier().arrive(steps);
    await_peers(block, steps);
  }
  if (block.sync() && threadIdx.x == 0) block.confirm_that_no_peer_failed();
}

// Two blocks fit on an SM; BlockBudget counts on that.
template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads, 2)
    pipeline_kernel(const PipelineArguments __grid_constant__ arguments) {
  CallBlock block(arguments.team, arguments.call.collective);
  const HeaderExchange headers(block, {arguments.call.collective, arguments.call.factor, arguments.buffers});
  block.begin();
  if (!block.failed()) run_pipeline<T>(arguments, block, headers);
  block.leave(NanOutput{arguments.team, arguments.call});
}

}  // namespace

size_t pipeline_shared_bytes(int ranks) { return PipelineMemory{ranks}.step_offset(2); }

EntryPoint<PipelineArguments> pipeline_kernel_for(DataType type) {
  return {visit_type(type, []<class T>(std::type_identity<T>) { return kListed<pipeline_kernel<T>>; })};
}

}  // namespace weft::cuda
