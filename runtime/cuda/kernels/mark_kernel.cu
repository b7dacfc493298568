#include "runtime/cuda/kernels/mark_kernel.h"
#include "runtime/cuda/kernels/primitives/memory_ops.cuh"

namespace weft::cuda {
namespace {

__global__ void mark(const MarkArguments __grid_constant__ arguments) {
  const uint64_t count = load_plain(arguments.count) + 1;
  store_plain(arguments.count, count);
  const uint64_t word = count << kMarkLabelBits | arguments.label;
  if (arguments.history != nullptr) store_relaxed(&arguments.history[count % kReplaysKept], word);
  store_relaxed(arguments.word, word);
}

}  // namespace

EntryPoint<MarkArguments> mark_kernel() { return {kListed<mark>}; }

}  // namespace weft::cuda
