// The back end of Weft's own kernels, inside a domain.
#include "runtime/cuda/backends/batches.h"
#include "runtime/cuda/backends/block_budget.h"
#include "runtime/cuda/backends/device_team.h"
#include "runtime/cuda/backends/local_step.h"
#include "runtime/cuda/kernels/launch.h"
#include "runtime/cuda/kernels/packet_kernel.h"
#include "runtime/cuda/kernels/pipeline_kernel.h"

namespace weft::cuda {
namespace {

constexpr size_t kLongFoldBytes = 32 * kMiB;

void copy_alone(const Call& call, cudaStream_t stream) {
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
    copy_alone({sends[index].collective, sends[index].buffer, receives[index].buffer}, stream);
}

class PeerKernels final : public Backend {
 public:
  explicit PeerKernels(const BackendStart& start) : buffers_(start.context.buffers) {
    const SetUp& set_up = start.set_up;
    if (set_up.roster().size() == 1) return;
    const GpuInfo& mine = start.gpus[set_up.roster().rank];
    const auto sharers = static_cast<int>(std::ranges::count(start.gpus, mine.uuid, &GpuInfo::uuid));
    budget_.emplace(start.device, mine.multiprocessors, sharers, start.context.settings.max_blocks);
    max_blocks_ = start.options.max_blocks = std::ranges::min(set_up.all_gather(budget_->blocks()));
    try {
      set_up.together([&] {
        if (set_up.host().size() > 1) team_.emplace(set_up.host(), start);
      });
    } catch (const AgreedFailure& failure) {
      if (failure.code() != ErrorCode::cuda) throw;
      start.warn_once("Weft's own kernels cannot reach the peers' GPUs, so slower ways are used", failure);
      team_.reset();
      start.options.peer_access = false;
    }
    set_up.agree([&] { prepare_launches(); });
  }

  void run(const Phase& phase, const Call& call, const StreamCall& on) override {
    if (!phase.kernel) return copy_alone(call, on.stream);
    phase.kernel->kernel == Kernel::pipeline ? launch_pipeline(*phase.kernel, call, on)
                                             : launch_packets(*phase.kernel, call, on);
  }

  // The job is one domain, so ranks are local ranks.
  void exchange(std::span<const Transfer> transfers, const StreamCall& on) override {
    if (!team_) return copy_to_self(transfers, on.stream);
    const TeamView team = team_->view(on.timeout_ns);
    if (carries_calls(on.id.channel)) launch_packets(plan_meeting(team.ranks), {on.id.collective}, on);
    for (const std::vector<Transfer>& batch : cut_into_batches(transfers, team.rank, team.ranks, kMaxMoves))
      launch_transfers(team, batch, on);
  }

 private:
  void prepare_launches() {
    if (!team_) return;
    launches_early_ = can_launch_early(packet_kernel_for(DataType::uint8).address);
    for (int type = 0; type < kDataTypeCount; ++type)
      allow_shared_bytes(pipeline_kernel_for(static_cast<DataType>(type)).address,
                         pipeline_shared_bytes(team_->view(0).ranks));
  }

  void launch_packets(const KernelPlan& plan, const Call& call, const StreamCall& on) const {
    const TeamView team = team_->view(on.timeout_ns);
    const Collective& collective = call.collective;
    const bool two_shot = plan.kernel == Kernel::two_shot_packet;
    const int bytes = plan.words > 0 ? static_cast<int>(collective.bytes()) : 0;
    const int share = plan.words * int{kCudaPacketPayload};
    const auto parts = [&](bool one_for_each_rank) {
      if (two_shot) return PacketParts{share, share, bytes};
      return one_for_each_rank ? PacketParts{bytes, bytes, bytes * team.ranks} : PacketParts{0, bytes, bytes};
    };
    launch(packet_kernel_for(kernel_type(collective)), plan.blocks,
           {.team = team,
            .call = call,
            .in = parts(collective.kind == CollectiveKind::reduce_scatter),
            .out = parts(collective.kind == CollectiveKind::all_gather),
            .words = plan.words,
            .tile_shift = plan.tile_shift,
            .sender = collective.kind == CollectiveKind::broadcast ? collective.root : kEveryRank,
            .two_shot = two_shot},
           on.stream,
           {std::min(team.ranks << plan.tile_shift, kCudaBlockThreads), packet_shared_bytes(team.ranks),
            launches_early_});
  }

  void launch_pipeline(const KernelPlan& plan, const Call& call, const StreamCall& on) const {
    const TeamView team = team_->view(on.timeout_ns);
    const Collective& collective = call.collective;
    const CallPlacement placement = buffers_.locate(call, team.ranks, MemoryKind::gpu);
    const BufferMatch buffers = placement.match(collective.kind);
    launch(pipeline_kernel_for(kernel_type(collective)), plan.blocks,
           {team, call, buffers, plan.staged, plan.zero_copy,
            collective.whole_bytes(team.ranks) > kLongFoldBytes, placement.in.bases,
            buffers.out_buffer != 0 ? placement.out.bases : nullptr},
           on.stream, {.shared_bytes = pipeline_shared_bytes(team.ranks), .early = launches_early_});
  }

  // A sender writes to its own GPU, and the receiver reads from there. Each transfer waits only for earlier
  // ones between the same two ranks.
  void launch_transfers(const TeamView& team, std::span<const Transfer> transfers, const StreamCall& on) {
    const int lanes = std::min(max_blocks_, kMaxPipeLanes);
    const size_t pipe_bytes = kCudaPipeBytes / std::bit_ceil<unsigned>(team.ranks);
    TransferArguments arguments =
        on.transfer_arguments(pipe_bytes / (std::bit_ceil<unsigned>(lanes) * kPipeSlots));
    Workspace& mine = team.mine();
    size_t most_chunks = 0;
    for (const Transfer& transfer : transfers) {
      const int peer = transfer.peer();
      const bool sends = transfer.sends();
      Workspace& theirs = team.workspace(peer);
      const Move& move = arguments.add(
          {.buffer = transfer.buffer,
           .row_bytes = transfer.bytes(),
           .mine = mine.pipe_ends[sends][peer],
           .theirs = theirs.pipe_ends[!sends][team.rank],
           .slots = sends ? mine.pipes + peer * pipe_bytes : theirs.pipes + team.rank * pipe_bytes,
           .rows = 1,
           .peer = static_cast<int16_t>(peer),
           .sends = sends,
           .type = transfer.collective.type});
      most_chunks = std::max(most_chunks, move.chunks(arguments.piece_bytes));
      if (move.after < 0) pipe_orders_[transfer.key()].join(on.stream);
    }
    // With fewer chunks than lanes, each has a block of its own either way.
    launch(transfer_kernel(), static_cast<int>(std::min<size_t>(lanes, most_chunks)), arguments, on.stream);
    for (size_t index = 0; index < transfers.size(); ++index) {
      if (arguments.moves[index].after < 0) pipe_orders_[transfers[index].key()].record(on.stream);
    }
  }

  const SharedBuffers& buffers_;
  std::optional<BlockBudget> budget_;
  int max_blocks_ = 1;
  std::optional<DeviceTeam> team_;  // unless this rank is alone in its domain
  bool launches_early_ = false;
  std::map<int, StreamOrder> pipe_orders_;
};

}  // namespace

std::unique_ptr<Backend> start_peer_kernels(const BackendStart& start) {
  return std::make_unique<PeerKernels>(start);
}

}  // namespace weft::cuda
