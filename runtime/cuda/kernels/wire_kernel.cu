// The fold of a step that reads or writes a wire format. A warp has the values of one block.
#include "runtime/cuda/kernels/fold_kernel.h"
#include "runtime/cuda/kernels/primitives/warp.cuh"

namespace weft::cuda {
namespace {

static_assert(Int8Block::kValues == kWarp);

template <class Visit>
__device__ __forceinline__ float with_float_type(DataType type, const Visit& visit) {
  if (type == DataType::bfloat16) return visit(BFloat16{});
  if (type == DataType::float16) return visit(Float16{});
  if (type == DataType::float8_e4m3) return visit(Float8E4M3{});
  if (type == DataType::float8_e5m2) return visit(Float8E5M2{});
  return visit(float{});
}

__device__ float read_value(Format format, const std::byte* from, size_t index) {
  if (format.is_int8) {
    const Int8Block* const block = reinterpret_cast<const Int8Block*>(from) + index / kWarp;
    return Int8Block::decode(load_plain(block->codes + lane()), load_plain(&block->scale));
  }
  return with_float_type(
      format.type, [&]<class T>(T) { return widen(load_plain(reinterpret_cast<const T*>(from) + index)); });
}

// Returns what a reader will get.
__device__ float write_value(Format format, std::byte* to, size_t index, bool exists, float value) {
  if (!format.is_int8) {
    return with_float_type(format.type, [&]<class T>(T) {
      if (exists) store_plain(reinterpret_cast<T*>(to) + index, narrow<T>(value));
      return widen(narrow<T>(value));
    });
  }
  const uint32_t magnitude = bits_as<uint32_t>(value) & kFloatMagnitude;
  const bool is_finite = magnitude < kFloatInfinity;
  const float scale =
      Int8Block::scale_for(largest_among<kWarp>(is_finite ? magnitude : 0), __all_sync(kAllLanes, is_finite));
  const int8_t code = Int8Block::encode(value, scale);
  Int8Block* const block = reinterpret_cast<Int8Block*>(to) + index / kWarp;
  store_plain(block->codes + lane(), code);
  if (lane() == 0) store_plain(&block->scale, scale);
  return Int8Block::decode(code, scale);
}

__global__ void __launch_bounds__(kCudaBlockThreads)
    wire_fold(const FoldArguments __grid_constant__ arguments) {
  for (size_t index = size_t{blockIdx.x} * blockDim.x + threadIdx.x; index - lane() < arguments.count;
       index += size_t{gridDim.x} * blockDim.x) {
    const bool exists = index < arguments.count;
    const auto leaf = [&](int source) {
      const SourceRun* run = arguments.runs;
      for (; source >= run->count; ++run) source -= run->count;
      const float value = read_value(run->format, run->first + source * run->stride, index);
      return run->raw ? value * factor_as<float>(arguments.factor) : value;
    };
    float sum = 0;
    if (exists) sum = fold_tree<20>(arguments.sources, leaf, [](float a, float b) { return a + b; });
    if (arguments.divisor != 1) sum = divide(sum, arguments.divisor);
    const bool feeds_back = exists && arguments.feedback != nullptr;
    if (feeds_back) sum += load_plain(arguments.feedback + index);
    const float sent = write_value(arguments.format, arguments.to, index, exists, sum);
    if (feeds_back) store_plain(arguments.feedback + index, rounding_error(sum, sent));
  }
}

}  // namespace

EntryPoint<FoldArguments> wire_fold_kernel() { return {kListed<wire_fold>}; }

}  // namespace weft::cuda
