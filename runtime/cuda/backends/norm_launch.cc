#include "runtime/cuda/backends/norm_launch.h"

#include "runtime/cuda/kernels/launch.h"
#include "support/units.h"

namespace weft::cuda {

NormArguments norm_arguments(const NormCall& call, const KernelPlan* plan) {
  const size_t row_bytes = call.norm.hidden * size_of(call.sum.collective.type);
  const bool has_packets = plan != nullptr && plan->kernel != Kernel::pipeline;
  NormArguments arguments{
      .signature = call.sum.collective,
      .in = call.sum.in,
      .norm = call.norm,
      .is_aligned = row_bytes % sizeof(uint4) == 0,
      .pieces = static_cast<int>(has_packets ? divide_up(call.norm.hidden, kNormPacketPiece)
                                             : divide_up(row_bytes, kNormPipelinePieceBytes))};
  call.for_each_buffer([&](const void* buffer) {
    arguments.is_aligned &= buffer == call.norm.scales || is_aligned(buffer, sizeof(uint4));
  });
  if (plan == nullptr) return arguments;
  arguments.run = plan->norm_run;
  arguments.slices = plan->staged;
  return arguments;
}

void launch_local_norm(NormCall call, cudaStream_t stream) {
  constexpr int kMostBlocks = 4096;
  if (call.norm.tokens == 0) return;
  call.sum.in = call.sum.out;
  const NormArguments arguments = norm_arguments(call, nullptr);
  launch(local_norm_kernel(arguments), std::min(call.norm.tokens, kMostBlocks), arguments, stream,
         {.threads = std::min(arguments.pieces, kCudaBlockThreads / kWarp) * kWarp});
}

}  // namespace weft::cuda
