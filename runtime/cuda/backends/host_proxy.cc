// The back end that takes GPU data over Weft's own links. The transfer kernel passes chunks through pipes,
// and an operation on the progress thread does the rest: from pinned memory, or by GPUDirect from slots on
// the GPU.
#include <bit>

#include "collectives/candidates.h"
#include "runtime/cuda/backends/batches.h"
#include "runtime/cuda/backends/gpu_direct.h"
#include "runtime/cuda/backends/rounds.h"
#include "runtime/cuda/backends/staged_operations.h"
#include "runtime/cuda/kernels/launch.h"

namespace weft::cuda {
namespace {

// Two blocks fill a PCIe link.
constexpr int kCallLanes = 2;
constexpr size_t kCallPipeBytes = HostPipe::kEndsBytes + HostPipe::bytes_for(kCallLanes, kCudaChunkBytes);
constexpr size_t kTransferSlotBytes = 32 * kKiB;
constexpr size_t kTransferPipeBytes = HostPipe::kEndsBytes + HostPipe::bytes_for(1, kTransferSlotBytes);

class HostProxy final : public Backend {
 public:
  HostProxy(const DeviceContext& context, JobModel job)
      : context_(context),
        job_(std::move(job)),
        rank_(context.health.roster().rank),
        starter_(context.engine, context.health),
        transfer_pipe_count_(plan_transfers(job_).longer == BackendKind::links ? kMaxMoves : 0),
        memory_(allocate_pinned(2 * kCallPipeBytes + transfer_pipe_count_ * kTransferPipeBytes)),
        up_(memory_.get(), kCallLanes, kCudaChunkBytes),
        down_(memory_.get() + kCallPipeBytes, kCallLanes, kCudaChunkBytes),
        barrier_(*best_schedule(job_, Scope::job, {}).schedule),
        job_runner_(context.links, context.detector, job_.hosts, Team::all(job_.ranks()), rank_),
        cursor_(job_.hosts, rank_) {
    for (int pipe = 0; pipe < transfer_pipe_count_; ++pipe)
      transfer_pipes_.emplace_back(memory_.get() + 2 * kCallPipeBytes + pipe * kTransferPipeBytes, 1,
                                   kTransferSlotBytes);
    if (job_.domains.sizes().is_even())
      rail_runner_.emplace(context.links, context.detector, job_.rail, Team(job_.rail_through(rank_)),
                           job_.domains.group_of(rank_));
  }

  // Collective. Returns whether it works on every rank.
  bool start_gpu_direct(const BackendStart& start) {
    const SetUp& set_up = start.set_up;
    const NetworkLinks* const network = context_.links.network();
    if (!can_use_gpu_direct(job_,
                            std::ranges::min(set_up.all_gather(int{network && network->has_rdma()})) != 0))
      return false;
    try {
      set_up.agree([&] { gpu_direct_.emplace(context_, job_, starter_, start.device); });
      std::vector<std::string> addresses = set_up.all_gather_texts(gpu_direct_->address());
      set_up.agree([&] { gpu_direct_->connect(std::move(addresses), context_.health.timeout()); });
    } catch (const AgreedFailure& failure) {
      start.fall_back("GPU data passes through host memory, which is slower", failure);
      gpu_direct_.reset();
    }
    return gpu_direct_.has_value();
  }

  void run(const Phase& phase, const Call& call, const StreamCall& on) override {
    if (phase.chunks) return stage(phase, call, on);
    if (phase.scope == Scope::rail) return gpu_direct_.value().run(phase, call, on);
    cursor_.start(*phase.schedule, call.collective);
    enqueue_rounds(
        cursor_, {call, on.scratch}, job_.ranks(),
        [&](std::span<const Transfer> round) { exchange(round, on); }, on.stream);
  }

  void exchange(std::span<const Transfer> transfers, const StreamCall& on) override {
    for (const std::vector<Transfer>& batch : cut_into_batches(transfers, rank_, job_.ranks(), kMaxMoves))
      stage(batch, on);
  }

 private:
  void stage(const Phase& phase, const Call& call, const StreamCall& on) {
    const Collective& collective = call.collective;
    const int ranks = job_.ranks_in(phase.scope);
    if (phase.chunks->piece_bytes == 0)
      fail(ErrorCode::unsupported, "without NCCL, {} is too wide for {} ranks", describe(collective), ranks);
    const bool broadcasts = collective.kind == CollectiveKind::broadcast;  // no rail has a root
    const bool has_input = broadcasts ? rank_ == collective.root : collective.has_input(rank_);
    const bool has_output = broadcasts ? rank_ != collective.root : collective.has_output(rank_);

    TransferArguments arguments = on.transfer_arguments(kCudaChunkBytes);
    arguments.piece_bytes = phase.chunks->piece_bytes;
    arguments.lane_shift = std::countr_zero<unsigned>(kCallLanes);
    const Move up = up_.move(true, const_cast<std::byte*>(call.in), collective.bytes(),
                             has_input * (input_has_parts(collective.kind) ? ranks : 1), collective.type);
    arguments.add(up);
    arguments.add(down_.move(false, call.out, collective.bytes(),
                             has_output * (output_has_parts(collective.kind) ? ranks : 1), collective.type));

    StagedCall::Recipe recipe{call, on.id, up, *phase.schedule, *phase.chunks};
    if (has_root(collective.kind)) recipe.barrier = barrier_;
    host::StepRunner& runner = phase.scope == Scope::rail ? rail_runner_.value() : job_runner_;
    starter_.start(
        [this, &runner, recipe] { return std::make_shared<StagedCall>(runner, up_, down_, recipe); },
        on.stream);
    launch(transfer_kernel(), kCallLanes, arguments, on.stream);
  }

  void stage(std::span<const Transfer> transfers, const StreamCall& on) {
    TransferArguments arguments = on.transfer_arguments(kTransferSlotBytes);
    std::vector<host::TransferCursor> cursors;
    for (const Transfer& transfer : transfers) {
      arguments.add(
          transfer_pipes_.at(cursors.size())
              .move(transfer.sends(), transfer.buffer, transfer.bytes(), 1, transfer.collective.type));
      cursors.emplace_back(context_.health.roster(), context_.links, context_.detector, transfer,
                           CallId{1, transfer.collective, Channel::cuda_transfers});
    }
    starter_.start(
        [this, cursors, are_parts = carries_calls(on.id.channel)] {
          return std::make_shared<StagedExchange>(cursors, transfer_pipes_, kTransferSlotBytes, are_parts);
        },
        on.stream);
    launch(transfer_kernel(), 1, arguments, on.stream);
  }

  DeviceContext context_;
  JobModel job_;
  int rank_;
  StreamStarter starter_;
  int transfer_pipe_count_;
  PinnedMemory memory_;
  HostPipe up_;
  HostPipe down_;
  std::vector<HostPipe> transfer_pipes_;
  Schedule barrier_;
  host::StepRunner job_runner_;
  ScheduleCursor cursor_;  // of rounds
  std::optional<host::StepRunner> rail_runner_;
  std::optional<GpuDirect> gpu_direct_;
};

}  // namespace

std::unique_ptr<Backend> start_host_proxy(const BackendStart& start) {
  JobModel job = start.job();
  if (job.is_one_domain()) return nullptr;
  std::unique_ptr<HostProxy> proxy;
  start.set_up.agree([&] {
    start.monitor.expect_phases();
    proxy = std::make_unique<HostProxy>(start.context, std::move(job));
  });
  start.options.gpu_direct = proxy->start_gpu_direct(start);
  return proxy;
}

}  // namespace weft::cuda
