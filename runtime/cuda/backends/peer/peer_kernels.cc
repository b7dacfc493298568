// The back end of Weft's own kernels, inside a domain.
#include "collectives/gpu_kernel_plan.h"
#include "runtime/cuda/backends/local_step.h"
#include "runtime/cuda/backends/norm_launch.h"
#include "runtime/cuda/backends/peer/device_team.h"
#include "runtime/cuda/backends/peer/domain_kernels.h"
#include "runtime/cuda/backends/peer/kernel_arguments.h"
#include "runtime/cuda/backends/peer/peer_pipes.h"
#include "runtime/cuda/kernels/launch.h"
#include "support/checksum.h"
#include "transport/shm/lifeline.h"

namespace weft::cuda {
namespace {

void copy_alone(const Call& call, cudaStream_t stream) {
  const Operand from{.place = Place::input, .raw = true};
  const Operand to{.place = Place::output, .wide = call.collective.precision.widens};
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

// Where a group's ranks share a GPU, the job's other ranks on this host are taken to do so too. If each group
// filled the GPU with waiting blocks, the kernels that its late ranks must run first would find no room.
GpuRoom room_on_this_gpu(const BackendStart& start) {
  const Roster& roster = start.set_up.roster();
  const GpuInfo& mine = start.gpus[roster.rank];
  const int own = static_cast<int>(std::ranges::count(start.gpus, mine.uuid, &GpuInfo::uuid));
  const int with_other_groups = own * Lifeline::count_uncut() / static_cast<int>(roster.local_ranks.size());
  return {start.device, mine.multiprocessors, own > 1 ? std::max(own, with_other_groups) : 1};
}

class PeerKernels final : public DomainKernels {
 public:
  explicit PeerKernels(const BackendStart& start)
      : buffers_(start.context.buffers),
        room_(room_on_this_gpu(start)),
        claim_(room_, start.monitor.order()) {
    const SetUp& set_up = start.set_up;
    if (set_up.roster().size() == 1) return;
    team_ = DeviceTeam::form(start);
    // Ranks that share a GPU are bound by its memory, which takes every multiprocessor to fill.
    const int cap = start.context.settings.max_blocks;
    const int wanted = cap > 0 ? cap : room_.sharers > 1 ? kMaxCudaBlocks : start.job().kernels.max_blocks;
    max_blocks_ = start.options.max_blocks =
        std::ranges::min(set_up.all_gather(std::min(wanted, room_.most_blocks())));
    set_up.agree([&] {
      if (team_) prepare_launches(start.job().kernels);
    });
  }

  void run(const Phase& phase, const Call& call, const StreamCall& on) override {
    if (!phase.kernel) return copy_alone(call, on.stream);
    launch_plan(*phase.kernel, call, on);
  }

  // The job is one domain, so ranks are local ranks. It leaves the long transfers to others, if the plan says
  // so.
  void exchange(std::span<const Transfer> transfers, const StreamCall& on) override {
    if (!team_) return copy_to_self(transfers, on.stream);
    if (carries_calls(on.id.channel)) {
      if (team_->ranks() <= kMaxUnevenKernelRanks) return launch_uneven(transfers, on);
      launch_plan(plan_meeting(team_->ranks()), {on.id.collective}, on);
    }
    std::vector<Transfer> piped;
    std::ranges::copy_if(transfers, std::back_inserter(piped), [&](const Transfer& transfer) {
      return transfer.bytes() < on.transfers.kernels_below;
    });
    pipes_->exchange(view(on), piped, on);
  }

  void run(const KernelPlan& plan, const NormCall& call, const StreamCall& on) override {
    NormArguments arguments = norm_arguments(call, &plan);
    arguments.team = view(on);
    launch_call(
        plan.kernel == Kernel::pipeline ? pipeline_norm_kernel(arguments) : packet_norm_kernel(arguments),
        plan.blocks, plan.norm_warps * kWarp, arguments, on);
  }

  void run(RouteArguments arguments, int max_blocks, const StreamCall& on) override {
    arguments.team = view(on);
    launch_call(route_kernel(), capped(std::min(team_->ranks(), max_blocks_), max_blocks), kCudaBlockThreads,
                arguments, on);
  }

  void run(DispatchArguments arguments, int max_blocks, const StreamCall& on) override {
    arguments.team = view(on);
    arguments.plan = moe::plan_staging(arguments.dispatch.record_bytes, team_->ranks(), max_blocks_);
    if (arguments.routing.shape.layout == moe::Layout::by_rank && team_->ranks() <= kMaxPushedRanks)
      arguments.shared_buffers = locate_rows(arguments);
    const int blocks = arguments.shared_buffers != 0 ? max_blocks_ : arguments.plan.blocks;
    launch_call(dispatch_kernel(), capped(blocks, max_blocks), kDispatchThreads, arguments, on);
  }

  void run(CombineArguments arguments, int max_blocks, const StreamCall& on) override {
    const moe::Combine& combine = arguments.combine;
    const int width = arguments.tokens.width;
    arguments.team = view(on);
    arguments.plan =
        moe::plan_staging(cell_offset(width, combine.row_bytes(), width), team_->ranks(), max_blocks_);
    // A peer would find out only in its kernel that it cannot read these as vectors.
    if (is_aligned(combine.rows, sizeof(uint4)) || combine.row_bytes() % sizeof(uint4) != 0) {
      arguments.shared =
          buffers_.locate({combine.rows, size_t{combine.row_bytes()} * arguments.rows}, MemoryKind::gpu);
    }
    const int blocks = arguments.shared.buffer != 0 ? max_blocks_ : arguments.plan.blocks;
    launch_call(combine_kernel(combine.type), capped(blocks, max_blocks), kCombineThreads, arguments, on);
  }

 private:
  static int capped(int blocks, int cap) { return cap > 0 ? std::min(blocks, cap) : blocks; }

  // Returns `shared_buffers`.
  uint32_t locate_rows(DispatchArguments& arguments) const {
    Checksum numbers;
    for (int index = moe::Dispatch::kValues; index < arguments.dispatch.field_count; ++index) {
      const moe::Field& field = arguments.dispatch.fields[index];
      const BufferPlacement& rows = arguments.shared[index] =
          buffers_.locate({field.out, field.out_pitch * arguments.routing.rows}, MemoryKind::gpu);
      if (rows.buffer == 0 || !is_aligned(field.out, sizeof(uint4))) return 0;
      numbers.add(rows.buffer);
    }
    return static_cast<uint32_t>(numbers.top_bits(32)) | 1;
  }

  TeamView view(const StreamCall& on) const { return team_->view(on, max_blocks_); }

  void prepare_launches(const DomainModel& domain) {
    pipes_.emplace(domain, room_);
    launches_early_ = can_launch_early(packet_kernel_for(DataType::uint8).address);
    for (const void* kernel : all_kernels()) allow_shared_bytes(kernel, call_shared_bytes(team_->ranks()));
  }

  template <class Arguments>
  void launch_call(EntryPoint<Arguments> kernel, int blocks, int threads, const Arguments& arguments,
                   const StreamCall& on) {
    launch(kernel, claim_.take(blocks, on.captures), arguments, on.stream,
           {std::min(threads, kCudaBlockThreads), call_shared_bytes(team_->ranks()), launches_early_});
  }

  void launch_plan(const KernelPlan& plan, const Call& call, const StreamCall& on) {
    const TeamView team = view(on);
    const DataType type = kernel_type(call.collective);
    const CallPlacement placement =
        plan.zero_copy.blocks > 0 ? buffers_.locate(call, team.ranks, MemoryKind::gpu) : CallPlacement{};
    const bool is_shared = placement.match(call.collective.kind).in_buffer != 0;
    const int blocks = is_shared ? plan.zero_copy.blocks : plan.blocks;
    if (plan.kernel == Kernel::pipeline) {
      launch_call(call.collective.precision.widens ? widening_kernel_for(type) : pipeline_kernel_for(type),
                  blocks, kCudaBlockThreads, pipeline_arguments(plan, team, call, placement), on);
    } else {
      launch_call(is_shared ? zero_copy_kernel_for(type) : packet_kernel_for(type), blocks,
                  team.ranks << plan.tile_shift, packet_arguments(plan, team, call, placement), on);
    }
  }

  void launch_uneven(std::span<const Transfer> parts, const StreamCall& on) {
    const TeamView team = view(on);
    int blocks = 0;
    const UnevenArguments arguments = uneven_arguments(on.transfers, team, on.id.collective, parts, blocks);
    launch_call(uneven_kernel(), blocks, team.ranks << arguments.tile_shift, arguments, on);
  }

  const SharedBuffers& buffers_;
  GpuRoom room_;
  BlockClaim claim_;
  int max_blocks_ = 1;
  std::unique_ptr<DeviceTeam> team_;  // unless this rank is alone in its domain
  std::optional<PeerPipes> pipes_;
  bool launches_early_ = false;
};

}  // namespace

std::unique_ptr<Backend> start_peer_kernels(const BackendStart& start) {
  return std::make_unique<PeerKernels>(start);
}

}  // namespace weft::cuda
