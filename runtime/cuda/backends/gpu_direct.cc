#include "runtime/cuda/backends/gpu_direct.h"

#include "runtime/cuda/backends/batches.h"
#include "runtime/cuda/backends/rounds.h"
#include "runtime/cuda/kernels/launch.h"

namespace weft::cuda {
namespace {

constexpr int kPipes = 16;
constexpr size_t kPipeBytes = HostPipe::bytes_for(1, GpuDirectRoute::kChunkBytes);

// Before Hopper, a running kernel may not yet see what the NIC has written.
bool flushes_rdma_writes(int device) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, device), "cudaDeviceGetAttribute");
    return value;
  };
  return attribute(cudaDevAttrGPUDirectRDMAWritesOrdering) < cudaGPUDirectRDMAWritesOrderingOwner &&
         (attribute(cudaDevAttrGPUDirectRDMAFlushWritesOptions) & cudaFlushGPUDirectRDMAWritesOptionHost) !=
             0;
}

}  // namespace

GpuDirect::GpuDirect(const DeviceContext& context, const JobModel& job, StreamStarter& starter, int device)
    : starter_(starter),
      ranks_(job.rail_through(context.health.roster().rank)),
      domain_(job.domains.group_of(context.health.roster().rank)),
      grouping_(job.rail),
      cursor_(grouping_, domain_),
      scratch_(allocate_on_device(job.options.gpu_scratch_bytes)),
      ends_(allocate_pinned(kPipes * HostPipe::kEndsBytes)),
      slots_(allocate_on_device(kPipes * kPipeBytes)),
      route_{context.links, context.detector, device, flushes_rdma_writes(device),
             context.links.network()->open_gpu_links({slots_.get(), kPipes * kPipeBytes})} {
  for (int pipe = 0; pipe < kPipes; ++pipe) {
    route_.pipes.emplace_back(ends_.get() + pipe * HostPipe::kEndsBytes, slots_.get() + pipe * kPipeBytes, 1,
                              GpuDirectRoute::kChunkBytes);
  }
}

GpuDirect::~GpuDirect() {
  release_when_idle(route_.device, [&] { route_.gpu_links.reset(); });
}

// UCX and CUDA set themselves up on first use, which would wait for ever behind the spinning kernel. So this
// rank first sends to itself.
void GpuDirect::connect(std::vector<std::string> addresses, Seconds limit) {
  GpuLinks& links = *route_.gpu_links;
  links.set_peers(std::move(addresses));
  const Deadline deadline(limit);
  for (const size_t bytes : {size_t{1}, GpuDirectRoute::kChunkBytes}) {
    std::array requests{links.receive(ranks_[domain_], slots_.get() + GpuDirectRoute::kChunkBytes, bytes),
                        links.send(ranks_[domain_], slots_.get(), bytes)};
    while (!links.has_finished(requests[0]) || !links.has_finished(requests[1])) {
      if (!links.failure().empty() || deadline.expired())
        fail(ErrorCode::unsupported, "UCX cannot move GPU memory: {}",
             deadline.expired() ? "no answer" : links.failure());
      links.progress();
    }
  }
}

void GpuDirect::run(const Phase& phase, const Call& call, const StreamCall& on) {
  if (phase.schedule) {
    cursor_.start(*phase.schedule, call.collective);
    return enqueue_rounds(
        cursor_, {call, scratch_.get()}, grouping_.ranks(),
        [&](std::span<const Transfer> round) { exchange(round, on); }, on.stream);
  }
  std::vector<Transfer> round = parts_of(call, domain_, grouping_.ranks());
  if (const auto own = std::ranges::find(round, domain_, &Transfer::peer); own != round.end()) {
    check(cudaMemcpyAsync(own[1].buffer, own[0].buffer, own->bytes(), cudaMemcpyDefault, on.stream),
          "cudaMemcpyAsync");
    round.erase(own, own + 2);
  }
  exchange(round, on);
}

void GpuDirect::exchange(std::span<const Transfer> round, const StreamCall& on) {
  for (const std::vector<Transfer>& batch : cut_into_batches(round, domain_, grouping_.ranks(), kPipes))
    launch_batch(batch, on);
}

void GpuDirect::launch_batch(std::span<const Transfer> transfers, const StreamCall& on) {
  TransferArguments arguments = on.transfer_arguments(GpuDirectRoute::kChunkBytes);
  std::vector<Transfer> between_ranks;
  for (Transfer transfer : transfers) {
    // With the call's type, a failed kernel knows whether to leave NaNs.
    arguments.add(route_.pipes.at(between_ranks.size())
                      .move(transfer.sends(), transfer.buffer, transfer.bytes(), 1, on.id.collective.type));
    transfer.collective.root = ranks_[transfer.peer()];
    between_ranks.push_back(transfer);
  }
  starter_.start([this, between_ranks,
                  id = on.id] { return std::make_shared<GpuDirectExchange>(route_, between_ranks, id); },
                 on.stream);
  launch(transfer_kernel(), 1, arguments, on.stream);
}

}  // namespace weft::cuda
