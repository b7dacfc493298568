#include "runtime/cuda/backends/gpu_direct_exchange.h"

#include <algorithm>

#include "transport/memory/cuda_calls.h"

namespace weft::cuda {

GpuDirectExchange::GpuDirectExchange(const GpuDirectRoute& route, std::span<const Transfer> transfers,
                                     const CallId& id)
    : Operation(Channel::cuda_calls), route_(route), id_(id) {
  for (const Transfer& transfer : transfers)
    flows_.push_back({transfer, Move{.row_bytes = transfer.bytes()}.chunks(GpuDirectRoute::kChunkBytes)});
}

Progress GpuDirectExchange::advance() {
  const DeviceScope device(route_.device);
  const OutsideCaptures outside;
  bool moved = route_.gpu_links->progress();
  for (size_t index = 0; index < flows_.size(); ++index)
    moved |= has_turn(index) && advance(flows_[index], route_.pipes[index]);
  if (std::ranges::all_of(flows_, [](const Flow& flow) { return flow.finished == flow.chunks; })) {
    if (!flush_) flush_ = route_.gpu_links->flush();
    // What goes wrong with a flush is that a peer has all it needs, and has left.
    if (route_.gpu_links->has_finished(*flush_) || !route_.gpu_links->failure().empty())
      return Progress::done;
  }
  return moved ? Progress::moved : Progress::stalled;
}

bool GpuDirectExchange::has_turn(size_t index) const {
  const auto is_ahead = [&](const Flow& other) {
    return other.started < other.chunks && other.transfer.key() == flows_[index].transfer.key();
  };
  return flows_[index].finished < flows_[index].chunks &&
         std::ranges::none_of(std::span(flows_).first(index), is_ahead);
}

bool GpuDirectExchange::trade_signature(const Transfer& transfer) {
  Link& link = route_.links.link(transfer.peer(), id_.channel);
  if (transfer.sends()) {
    std::byte* const message = link.reserve(sizeof id_);
    if (message == nullptr) return false;
    std::memcpy(message, &id_, sizeof id_);
    link.send();
    return true;
  }
  const std::span<const std::byte> message = link.peek();
  if (message.empty()) return false;
  CallId theirs;
  std::memcpy(&theirs, message.data(), sizeof theirs);
  if (theirs != id_) {
    route_.detector.mismatches().report(id_, transfer.peer(), theirs);
    return false;
  }
  link.release();
  return true;
}

bool GpuDirectExchange::advance(Flow& flow, const HostPipe& pipe) {
  const Transfer& transfer = flow.transfer;
  GpuLinks& links = *route_.gpu_links;
  if (!flow.is_signed) return flow.is_signed = trade_signature(transfer);

  if (flow.finished < flow.started && links.has_finished(flow.requests[flow.finished % kPipeSlots])) {
    if (!transfer.sends() && route_.flushes_writes) {
      check(cudaDeviceFlushGPUDirectRDMAWrites(cudaFlushGPUDirectRDMAWritesTargetCurrentDevice,
                                               cudaFlushGPUDirectRDMAWritesToOwner),
            "cudaDeviceFlushGPUDirectRDMAWrites");
    }
    pipe.pass_on(0);
    ++flow.finished;
    return true;
  }
  std::byte* const slot = pipe.slot(0, transfer.sends(), flow.started - flow.finished);
  if (flow.started == flow.chunks || slot == nullptr) return false;
  const size_t bytes =
      Move{.row_bytes = transfer.bytes()}.piece_of(flow.started, GpuDirectRoute::kChunkBytes);
  flow.requests[flow.started++ % kPipeSlots] = transfer.sends() ? links.send(transfer.peer(), slot, bytes)
                                                                : links.receive(transfer.peer(), slot, bytes);
  return true;
}

void GpuDirectExchange::examine(Deadline& stall) {
  for (size_t index = 0; index < flows_.size(); ++index) {
    if (has_turn(index)) route_.detector.examine({id_, flows_[index].transfer.peer()}, stall);
  }
  // If a peer has died or failed, the HangDetector says so better than UCX.
  constexpr Seconds kTimeForAVerdict{2};
  const std::string& failure = route_.gpu_links->failure();
  if (!failure.empty() && stall.waited() > kTimeForAVerdict)
    fail(ErrorCode::system, "UCX could not move GPU memory in {}: {}", describe(id_.collective), failure);
  if (flush_ && stall.expired())
    fail(ErrorCode::timeout, "UCX has not finished sending {}", describe(id_.collective));
}

}  // namespace weft::cuda
