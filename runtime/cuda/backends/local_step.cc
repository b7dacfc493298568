#include "runtime/cuda/backends/local_step.h"

#include "runtime/cuda/kernels/fold_kernel.h"
#include "runtime/cuda/kernels/launch.h"
#include "runtime/cuda/kernels/primitives/team.h"
#include "support/error.h"
#include "support/units.h"

namespace weft::cuda {
namespace {

constexpr size_t kMostBlocks = 1024;

void add_source(FoldArguments& arguments, const std::byte* source, bool raw, Format format) {
  ++arguments.sources;
  arguments.aligned &= is_aligned(source, 16);
  if (arguments.run_count > 0) {
    SourceRun& run = arguments.runs[arguments.run_count - 1];
    if (run.count == 1) run.stride = source - run.first;
    if (run.raw == raw && run.format == format && source - run.first == run.count * run.stride) {
      ++run.count;
      return;
    }
  }
  if (arguments.run_count == std::ssize(arguments.runs))
    fail(ErrorCode::internal, "a step's sources are too scattered");
  arguments.runs[arguments.run_count++] = {source, 0, 1, raw, format};
}

void launch_fold(const Step& step, const StepBuffers& buffers, int ranks, cudaStream_t stream) {
  const Collective& collective = buffers.call.collective;
  std::byte* const to = buffers.locate(step.destinations.front());
  FoldArguments arguments{.to = to,
                          .count = step.count,
                          .factor = buffers.call.factor,
                          .divisor = collective.op == ReduceOp::average && step.finishes ? ranks : 1,
                          .op = collective.op,
                          .aligned = is_aligned(to, 16),
                          .format = step.destinations.front().format(collective.type),
                          .feedback = buffers.feedback_for(step.destinations.front())};
  const DataType type = kernel_type(collective);
  if (type != collective.type) arguments.count *= size_of(collective.type);
  for (const Operand& source : step.sources)
    add_source(arguments, buffers.locate(source), source.raw && collective.op == ReduceOp::scaled_sum,
               source.format(collective.type));
  const size_t blocks = std::min(divide_up(arguments.count, 4 * kCudaBlockThreads), kMostBlocks);
  launch(step.has_wire() ? wire_fold_kernel() : fold_kernel_for(type), static_cast<int>(blocks), arguments,
         stream);
}

}  // namespace

void launch_local_step(const Step& step, const StepBuffers& buffers, int ranks, cudaStream_t stream) {
  if (step.count == 0) return;
  const Collective& collective = buffers.call.collective;
  const bool copies = step.is_copy(collective.op);
  if (!copies) launch_fold(step, buffers, ranks, stream);
  const std::byte* const result = buffers.locate(copies ? step.sources.front() : step.destinations.front());
  for (const Operand& destination : step.destinations) {
    std::byte* const to = buffers.locate(destination);
    if (to == result) continue;
    check(cudaMemcpyAsync(to, result, destination.bytes(step.count, collective.type), cudaMemcpyDefault,
                          stream),
          "cudaMemcpyAsync");
  }
}

}  // namespace weft::cuda
