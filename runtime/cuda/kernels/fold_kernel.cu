#include "runtime/cuda/kernels/fold_kernel.h"
#include "runtime/cuda/kernels/primitives/fold.cuh"

namespace weft::cuda {
namespace {

template <class T, int Count>
struct alignas(sizeof(T) * Count) Packed {
  T at[Count];
};

template <class T, int Count>
__device__ Lanes<Accumulator<T>, Count> load_lanes(const std::byte* buffer, size_t index) {
  const auto packed = load_plain(reinterpret_cast<const Packed<T, Count>*>(buffer + index * sizeof(T)));
  Lanes<Accumulator<T>, Count> lanes;
#pragma unroll
  for (int i = 0; i < Count; ++i) lanes.at[i] = widen(packed.at[i]);
  return lanes;
}

template <class T, int Count>
__device__ void store_lanes(std::byte* buffer, size_t index, const Lanes<Accumulator<T>, Count>& lanes) {
  Packed<T, Count> packed;
#pragma unroll
  for (int i = 0; i < Count; ++i) packed.at[i] = narrow<T>(lanes.at[i]);
  store_plain(reinterpret_cast<Packed<T, Count>*>(buffer + index * sizeof(T)), packed);
}

// Partial sums of narrow floats may be stored as float32.
template <class T>
__device__ bool is_wide(Format format) {
  return kIsNarrowFloat<T> && format.type == DataType::float32;
}

template <class T, ReduceOp Op, int Count>
__device__ void fold_range(const FoldArguments& arguments, size_t begin, size_t end) {
  using A = Accumulator<T>;
  using Wide = Lanes<A, Count>;
  const size_t threads = size_t{gridDim.x} * blockDim.x;
  for (size_t index = begin + (size_t{blockIdx.x} * blockDim.x + threadIdx.x) * Count; index < end;
       index += threads * Count) {
    const auto leaf = [&](int source) {
      const SourceRun* run = arguments.runs;
      for (; source >= run->count; ++run) source -= run->count;
      const std::byte* const buffer = run->first + source * run->stride;
      Wide lanes =
          is_wide<T>(run->format) ? load_lanes<A, Count>(buffer, index) : load_lanes<T, Count>(buffer, index);
      if (Op == ReduceOp::sum && run->raw) scale_lanes(lanes, arguments.factor);
      return lanes;
    };
    const auto join = [](const Wide& left, const Wide& right) { return combine_lanes<Op>(left, right); };
    Wide total = fold_tree<20>(arguments.sources, leaf, join);
    if (Op == ReduceOp::sum && arguments.divisor != 1) divide_lanes(total, arguments.divisor);
    is_wide<T>(arguments.format) ? store_lanes<A, Count>(arguments.to, index, total)
                                 : store_lanes<T, Count>(arguments.to, index, total);
  }
}

template <class T>
__global__ void __launch_bounds__(kCudaBlockThreads)
    fold_kernel(const FoldArguments __grid_constant__ arguments) {
  constexpr int kCount = sizeof(T) == 8 ? 2 : 4;
  const size_t in_vectors = arguments.aligned ? arguments.count / kCount * kCount : 0;
  with_operator<T>(arguments.op, [&](auto op) {
    fold_range<T, decltype(op)::value, kCount>(arguments, 0, in_vectors);
    fold_range<T, decltype(op)::value, 1>(arguments, in_vectors, arguments.count);
  });
}

}  // namespace

EntryPoint<FoldArguments> fold_kernel_for(DataType type) {
  return {visit_type(type, []<class T>(std::type_identity<T>) { return kListed<fold_kernel<T>>; })};
}

}  // namespace weft::cuda
