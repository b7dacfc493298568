#include "runtime/cuda/staging.h"

#include "runtime/cuda/launch.h"
#include "runtime/cuda/staged_operations.h"

namespace weft::cuda {
namespace {

// Two blocks fill a PCIe link.
constexpr int kCallLanes = 2;
constexpr size_t kCallSlotBytes = 512 * kKiB;
constexpr size_t kCallPipeBytes = HostPipe::kEndsBytes + HostPipe::bytes_for(kCallLanes, kCallSlotBytes);
constexpr size_t kTransferSlotBytes = 32 * kKiB;
constexpr size_t kTransferPipeBytes = HostPipe::kEndsBytes + HostPipe::bytes_for(1, kTransferSlotBytes);

Schedule schedule_for(const JobModel& job, Scope scope, Collective collective, size_t bytes) {
  collective.count = bytes / size_of(collective.type);
  BestPlan best(job.options.algorithm);
  offer_schedules(job, scope, collective, best);
  return best.plan().front().schedule;
}

}  // namespace

Staging::Staging(const DeviceExecutor::Context& context, const JobModel& job, const TransferArguments& common,
                 bool carries_transfers)
    : context_(context),
      common_(common),
      starter_(context.engine, context.health),
      memory_(allocate_pinned(2 * kCallPipeBytes + (carries_transfers ? kMaxMoves * kTransferPipeBytes : 0))),
      up_(memory_.get(), kCallLanes, kCallSlotBytes),
      down_(memory_.get() + kCallPipeBytes, kCallLanes, kCallSlotBytes),
      job_runner_(context.mesh, context.inquiry, job.hosts, Team::all(job.ranks()),
                  context.health.roster().rank) {
  for (int pipe = 0; carries_transfers && pipe < kMaxMoves; ++pipe)
    transfer_pipes_.emplace_back(memory_.get() + 2 * kCallPipeBytes + pipe * kTransferPipeBytes, 1,
                                 kTransferSlotBytes);
  if (!job.hosts.sizes().is_even()) return;
  const int rank = context.health.roster().rank;
  rail_runner_.emplace(context.mesh, context.inquiry, job.rail, Team(job.rail_through(rank)),
                       job.hosts.group_of(rank));
}

void Staging::run(const JobModel& job, Scope scope, const Call& call, const CallId& id, cudaStream_t stream) {
  const Collective& collective = call.collective;
  const int rank = context_.health.roster().rank;  // no rail has a root
  const int ranks = scope == Scope::rail ? job.hosts.groups() : job.ranks();
  const bool broadcasts = collective.kind == CollectiveKind::broadcast;
  const bool has_input = broadcasts ? rank == collective.root : collective.has_input(rank);
  const bool has_output = broadcasts ? rank != collective.root : collective.has_output(rank);

  TransferArguments arguments = common_;
  arguments.slot_bytes = kCallSlotBytes;
  const size_t room = kCallSlotBytes / (has_part_per_rank(collective.kind) ? ranks : 1);
  arguments.piece_bytes =
      room >= 16 ? room / 16 * 16 : room / size_of(collective.type) * size_of(collective.type);
  if (arguments.piece_bytes == 0)
    fail(ErrorCode::unsupported, "without NCCL, {} is too wide for {} ranks", describe(collective), ranks);
  const Move up = up_.move(true, const_cast<std::byte*>(call.in), collective.bytes(),
                           has_input * (input_has_parts(collective.kind) ? ranks : 1), collective.type);
  arguments.add(up);
  arguments.add(down_.move(false, call.out, collective.bytes(),
                           has_output * (output_has_parts(collective.kind) ? ranks : 1), collective.type));

  const size_t last_piece = up.piece_of(up.chunks(arguments.piece_bytes) - 1, arguments.piece_bytes);
  const Schedule last = schedule_for(job, scope, collective, last_piece);
  const bool is_all = last_piece == collective.bytes();
  StagedCall::Recipe recipe{call,
                            id,
                            up,
                            arguments.piece_bytes,
                            is_all ? last : schedule_for(job, scope, collective, arguments.piece_bytes),
                            last};
  if (has_root(collective.kind)) recipe.barrier = schedule_for(job, scope, {}, 0);
  host::StepRunner& runner = scope == Scope::rail && rail_runner_ ? *rail_runner_ : job_runner_;
  starter_.start([this, &runner, recipe] { return std::make_shared<StagedCall>(runner, up_, down_, recipe); },
                 stream);
  launch(transfer_kernel(), kCallLanes, arguments, stream);
}

void Staging::exchange(std::span<const Transfer> transfers, bool are_parts, cudaStream_t stream) {
  TransferArguments arguments = common_;
  arguments.slot_bytes = arguments.piece_bytes = kTransferSlotBytes;
  std::vector<host::Conveyor> conveyors;
  for (const Transfer& transfer : transfers) {
    arguments.add(
        transfer_pipes_.at(conveyors.size())
            .move(transfer.sends(), transfer.buffer, transfer.bytes(), 1, transfer.collective.type));
    conveyors.emplace_back(context_.health.roster(), context_.mesh, context_.inquiry, transfer,
                           CallId{1, transfer.collective, Channel::cuda_transfers});
  }
  starter_.start(
      [this, conveyors, are_parts] {
        return std::make_shared<StagedExchange>(conveyors, transfer_pipes_, kTransferSlotBytes, are_parts);
      },
      stream);
  launch(transfer_kernel(), 1, arguments, stream);
}

}  // namespace weft::cuda
