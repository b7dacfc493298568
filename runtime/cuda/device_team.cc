#include "runtime/cuda/device_team.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "runtime/cuda/launch.h"
#include "runtime/cuda/peer_access.h"
#include "support/units.h"

namespace weft::cuda {
namespace {

// A direct fold reads each byte once, so its steps only bound how long it goes on writing to a peer that has
// failed. Copies keep short steps: then one rank's read leaves the line in L2 for the next.
constexpr size_t kDirectFoldShare = 512 * kKiB;
constexpr size_t kLongFoldBytes = 32 * kMiB;

PacketArguments packet_arguments(const TeamView& team, const Call& call, const KernelPlan& plan) {
  const Collective& collective = call.collective;
  const bool two_shot = plan.kernel == Kernel::two_shot_packet;
  const auto bytes = static_cast<int>(collective.bytes());
  const auto words = static_cast<int>(divide_up(bytes, kCudaPacketPayload * (two_shot ? team.ranks : 1)));
  const int share = words * int{kCudaPacketPayload};
  const auto parts = [&](bool one_for_each_rank) {
    if (two_shot) return PacketParts{share, share, bytes};
    return one_for_each_rank ? PacketParts{bytes, bytes, bytes * team.ranks} : PacketParts{0, bytes, bytes};
  };
  const unsigned tile =
      std::min(std::bit_ceil<unsigned>(std::max(words, 1 << kLeastTileShift)), cuda_tile_words(team.ranks));
  return {.team = team,
          .call = call,
          .in = parts(collective.kind == CollectiveKind::reduce_scatter),
          .out = parts(collective.kind == CollectiveKind::all_gather),
          .words = words,
          .tile_shift = std::countr_zero(tile),
          .sender = collective.kind == CollectiveKind::broadcast ? collective.root : kEveryRank,
          .two_shot = two_shot};
}

}  // namespace

DeviceTeam::DeviceTeam(const LocalGroup& group, int device, std::span<const GpuCard> cards,
                       const TransferArguments& common)
    : group_(group),
      device_(device),
      common_(common),
      view_{.host = common.host, .rank = group.index(), .ranks = group.size()} {
  if (group.size() > kMaxCudaRanks)
    throw AgreedFailure(ErrorCode::cuda,
                        fmt::format("Weft's kernels take at most {} ranks a host", kMaxCudaRanks));
  try {
    map_and_probe();
  } catch (const AgreedFailure& failure) {
    if (failure.code() != ErrorCode::cuda) throw;
    // The rank that failed knows best why.
    const std::vector<Message> causes = group.exchange([&] { return Message{likely_cause(cards)}; });
    for (int member = 0; member < group.size(); ++member) {
      if (group.member(member).rank != failure.culprit()) continue;
      throw AgreedFailure(failure.code(), fmt::format("{}. {}", failure.what(), causes[member].bytes),
                          failure.culprit());
    }
    throw;
  }
}

TeamView DeviceTeam::view_for_call() const {
  TeamView view = view_;
  view.timeout_ns = common_.timeout_ns;
  return view;
}

void DeviceTeam::map_and_probe() {
  const DeviceWindow& window = window_.emplace(group_, device_, sizeof(Workspace));
  view_.first_workspace = window.parts().front();
  view_.stride = window.stride();

  Stream stream;
  group_.agree([&] {
    stream = make_stream();
    launches_early_ = can_launch_early(probe_kernel());
    check(cudaMemsetAsync(&view_.workspace(view_.rank), 0, offsetof(Workspace, staging), stream.get()),
          "cudaMemset");
    check(cudaStreamSynchronize(stream.get()), "clearing the workspace");
  });
  group_.agree([&] { run_probe(stream.get(), nullptr); });
  group_.agree([&] {
    uint64_t& unreachable = view_.host->unreachable;
    unreachable = ~uint64_t{0};
    run_probe(stream.get(), &unreachable);
    if (unreachable == 0) return;
    fail(ErrorCode::cuda, "a test exchange with the GPU of {} lost its data",
         group_.member(std::countr_zero(unreachable)).describe());
  });
}

void DeviceTeam::run_probe(cudaStream_t stream, uint64_t* unreachable) const {
  launch(probe_kernel(), 1, ProbeArguments{view_, unreachable}, stream);
  check(cudaStreamSynchronize(stream), "the test exchange with the peers' GPUs");
}

std::string DeviceTeam::likely_cause(std::span<const GpuCard> cards) const {
  int devices = 0;
  check(cudaGetDeviceCount(&devices), "cudaGetDeviceCount");
  std::vector<GpuCard> visible(devices);
  for (int device = 0; device < devices; ++device) visible[device] = GpuCard::of(device);

  for (int member = 0; member < group_.size(); ++member) {
    const auto found = std::ranges::find(visible, cards[group_.member(member).rank].uuid, &GpuCard::uuid);
    const auto device = static_cast<int>(found - visible.begin());
    int accessible = 1;
    if (device != devices && device != device_) cudaDeviceCanAccessPeer(&accessible, device_, device);
    const PeerGpu peer{group_.member(member).describe(), device != devices, accessible != 0};
    if (const auto cause = explain_missing_access(peer, std::getenv("SLURM_JOB_ID") != nullptr))
      return *cause;
  }
  return "On PCIe, the usual cause is ACS or an IOMMU between the GPUs";
}

void DeviceTeam::run(const KernelPlan& plan, const Call& call, const SharedBuffers& buffers,
                     cudaStream_t stream) const {
  const Collective& collective = call.collective;
  const int ranks = view_.ranks;
  if (plan.kernel != Kernel::pipeline) {
    const PacketArguments arguments = packet_arguments(view_for_call(), call, plan);
    const int tiles = ((arguments.words - 1) >> arguments.tile_shift) + 1;
    return launch(packet_kernel_for(kernel_type(collective)), std::clamp(tiles, 1, plan.blocks), arguments,
                  stream, {ranks << arguments.tile_shift, launches_early_});
  }
  const CallPlacement placement = buffers.locate(call, ranks, MemoryKind::gpu);
  const Slicing staged(collective, ranks, plan.max_share, kCudaShareGranule, plan.blocks);
  const int blocks = static_cast<int>(std::min<size_t>(plan.blocks, staged.slices()));
  const Slicing direct = reduces(collective.kind)
                             ? Slicing(collective, ranks, kDirectFoldShare, kCudaShareGranule, blocks)
                             : staged;
  PipelineArguments arguments{view_for_call(), call,   placement.offer(collective.kind),
                              staged,          direct, collective.whole_bytes(ranks) > kLongFoldBytes};
  if (arguments.offer.in_buffer != 0) std::copy_n(placement.in.bases, ranks, arguments.in_bases);
  if (arguments.offer.out_buffer != 0) std::copy_n(placement.out.bases, ranks, arguments.out_bases);
  launch(pipeline_kernel_for(kernel_type(collective)), blocks, arguments, stream, {.early = launches_early_});
}

void DeviceTeam::meet(const Collective& signature, cudaStream_t stream) const {
  launch(packet_kernel_for(DataType::uint8), 1, PacketArguments{view_for_call(), {signature}}, stream,
         {view_.ranks << kLeastTileShift, launches_early_});
}

// A sender writes to its own GPU, and the receiver reads from there.
void DeviceTeam::exchange(std::span<const Transfer> transfers, int max_blocks, cudaStream_t stream) {
  const int lanes = std::min(max_blocks, kMaxPipeLanes);
  const size_t pipe_bytes = kCudaPipeBytes / std::bit_ceil<unsigned>(view_.ranks);
  TransferArguments arguments = common_;
  arguments.slot_bytes = arguments.piece_bytes = pipe_bytes / (std::bit_ceil<unsigned>(lanes) * kPipeSlots);
  Workspace& mine = view_.workspace(view_.rank);
  size_t most_chunks = 0;
  for (const Transfer& transfer : transfers) {
    const int peer = transfer.peer();
    const bool sends = transfer.sends();
    Workspace& theirs = view_.workspace(peer);
    const Move& move = arguments.add(
        {.buffer = transfer.buffer,
         .row_bytes = transfer.bytes(),
         .mine = mine.pipe_ends[sends][peer],
         .theirs = theirs.pipe_ends[!sends][view_.rank],
         .slots = sends ? mine.pipes + peer * pipe_bytes : theirs.pipes + view_.rank * pipe_bytes,
         .rows = 1,
         .member = static_cast<int16_t>(peer),
         .sends = sends,
         .type = transfer.collective.type});
    most_chunks = std::max(most_chunks, move.chunks(arguments.piece_bytes));
    if (move.after < 0) pipe_orders_[transfer.key()].join(stream);
  }
  // With fewer chunks than lanes, each has a block of its own either way.
  launch(transfer_kernel(), static_cast<int>(std::min<size_t>(lanes, most_chunks)), arguments, stream);
  for (size_t index = 0; index < transfers.size(); ++index) {
    if (arguments.moves[index].after < 0) pipe_orders_[transfers[index].key()].record(stream);
  }
}

}  // namespace weft::cuda
