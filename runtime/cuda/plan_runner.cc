#include "runtime/cuda/plan_runner.h"

#include "runtime/cuda/batches.h"
#include "runtime/cuda/local_step.h"

namespace weft::cuda {
namespace {

// Smaller slices would cost the network more in latency than the overlap gains.
constexpr size_t kLeastSliceBytes = 16 * kMiB;
constexpr size_t kMostSlices = 8;

void run_alone(const Call& call, cudaStream_t stream) {
  const Operand from{.place = Place::input, .raw = true};
  const Operand to{.place = Place::output};
  launch_local_step({call.collective.count, {&from, 1}, {&to, 1}}, {call}, 1, stream);
}

// With no peer, nothing else can match them.
void copy_to_self(std::span<const Transfer> transfers, cudaStream_t stream) {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (const Transfer& transfer : transfers) (transfer.sends() ? sends : receives).push_back(transfer);
  const auto shape = [](const Transfer& transfer) {
    return std::pair(transfer.collective.count, transfer.collective.type);
  };
  if (!std::ranges::equal(sends, receives, {}, shape, shape))
    fail(ErrorCode::invalid_argument,
         "a single rank's CUDA sends must have their receives in the same exchange");
  for (size_t index = 0; index < sends.size(); ++index)
    run_alone({sends[index].collective, sends[index].buffer, receives[index].buffer}, stream);
}

struct Runner {
  Backends& backends;
  const DeviceExecutor::Context& context;
  const CallId& id;
  const JobModel& job = backends.plans->planner().job();

  void run(std::span<const Phase> phases, const Call& call, cudaStream_t stream) const {
    const StepBuffers buffers{call, backends.scratch.get()};
    const int place = context.health.group().index();
    for (const Phase& phase : phases) {
      for (int repeat = 0; repeat < phase.repeats; ++repeat) {
        run_phase(phase,
                  {phase.collective, buffers.locate(phase.from.place, phase.from.offset_for(place, repeat)),
                   buffers.locate(phase.to.place, phase.to.offset_for(place, repeat)), call.factor},
                  stream);
      }
    }
  }

  void run_phase(const Phase& phase, const Call& call, cudaStream_t stream) const {
    switch (phase.backend) {
      case Backend::copy: return run_alone(call, stream);
      case Backend::kernel: return backends.team->run(phase.kernel, call, context.buffers, stream);
      case Backend::exchange_kernel:
        if (const std::optional<KernelPlan> plan =
                plan_kernel(Kernel::pipeline, job.kernels, call.collective))
          return backends.team->run(*plan, call, context.buffers, stream);
        return backends.team->meet(call.collective, stream);
      case Backend::schedule:
      case Backend::staged_schedule: return backends.staging->run(job, phase.scope, call, id, stream);
      case Backend::nccl: return nccl().run(phase.scope, call, stream);
      case Backend::nccl_rounds: return nccl().run_rounds(phase.schedule, call, stream);
      case Backend::ucx_parts: return backends.direct->deal_parts(call, id, stream);
      case Backend::ucx_rounds: return backends.direct->run_rounds(phase.schedule, call, id, stream);
    }
  }

  NcclBackend& nccl() const {
    if (!backends.nccl) fail(ErrorCode::unsupported, "NCCL was not started for this communicator");
    return *backends.nccl;
  }

  // An all-reduce in slices: while one crosses the network on the side stream, the kernels reduce the next
  // and gather the last.
  void run_overlapped(std::string_view name, const Call& call, size_t slices, cudaStream_t stream) const {
    const size_t unit = job.hosts.sizes().max * kCudaShareGranule;
    const size_t count = call.collective.count / slices / unit * unit;
    struct Slice {
      Call call;
      Plan plan;
    };
    const auto slice_at = [&](size_t index) {
      const size_t offset = index * count * size_of(call.collective.type);
      Call part{call.collective, call.in + offset, call.out + offset, call.factor};
      part.collective.count = index + 1 < slices ? count : call.collective.count - index * count;
      BestPlan same(name);
      offer_gpu_plans(job, part.collective, same);
      return Slice{part, same.plan()};
    };
    auto* const side = backends.side_stream.get();
    auto* const reduced = backends.side_events[2].get();
    Slice last;
    for (size_t index = 0; index <= slices; ++index) {
      const Slice next = index < slices ? slice_at(index) : Slice{};
      if (index < slices) {
        run(next.plan.phases().first(1), next.call, stream);
        order_streams(stream, side, reduced);
        run(next.plan.phases().subspan(1, 1), next.call, side);
        check(cudaEventRecord(backends.side_events[index % 2].get(), side), "cudaEventRecord");
      }
      if (index > 0) {
        check(cudaStreamWaitEvent(stream, backends.side_events[(index - 1) % 2].get(), 0),
              "cudaStreamWaitEvent");
        run(last.plan.phases().subspan(2), last.call, stream);
      }
      last = next;
    }
  }
};

}  // namespace

void run_plan(Backends& backends, const DeviceExecutor::Context& context, const Call& call, const CallId& id,
              cudaStream_t stream) {
  const Plan& plan = backends.plans->choose(call.collective);
  const Runner runner{backends, context, id};
  const size_t slices = std::min(call.collective.bytes() / kLeastSliceBytes, kMostSlices);
  if (call.collective.kind == CollectiveKind::all_reduce && plan.size > 1 && slices > 1)
    return runner.run_overlapped(plan.name, call, slices, stream);
  runner.run(plan.phases(), call, stream);
}

void run_transfers(Backends& backends, const Roster& roster, std::span<const Transfer> transfers,
                   bool are_parts, cudaStream_t stream) {
  if (roster.size() == 1) return copy_to_self(transfers, stream);
  if (backends.staging && backends.nccl) return backends.nccl->exchange(transfers, stream);
  for (const std::vector<Transfer>& batch :
       cut_into_batches(transfers, roster.rank, roster.size(), kMaxMoves)) {
    backends.staging
        ? backends.staging->exchange(batch, are_parts, stream)
        : backends.team->exchange(batch, backends.plans->planner().job().options.max_blocks, stream);
  }
}

}  // namespace weft::cuda
