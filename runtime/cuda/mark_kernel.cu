// Tells the host that a replayed graph has reached its first call, or has passed its last. One thread runs
// it.
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/memory_ops.cuh"

namespace weft::cuda {
namespace {

__global__ void mark(const MarkArguments arguments) {
  const uint64_t count = ++*arguments.count;
  const uint64_t word = count << kMarkLabelBits | arguments.label;
  if (arguments.history != nullptr) relaxed(arguments.history[count % kReplaysKept]) = word;
  relaxed(*arguments.word) = word;
}

}  // namespace

const void* mark_kernel() { return reinterpret_cast<const void*>(&mark); }

}  // namespace weft::cuda
