#include "runtime/cuda/backends/peer/peer_pipes.h"

#include <bit>
#include <ranges>

#include "runtime/cuda/backends/batches.h"
#include "runtime/cuda/kernels/launch.h"

namespace weft::cuda {

// A block that only copies has twice the bytes in flight of one that folds. But ranks that share a GPU are
// bound by its memory.
PeerPipes::PeerPipes(const DomainModel& domain, GpuRoom room)
    : room_(room),
      lane_shift_(std::bit_width<unsigned>(
                      std::clamp(domain.max_blocks / (domain.ranks_per_gpu > 1 ? 1 : 2), 1, kMaxPipeLanes)) -
                  1),
      pipe_bytes_(kCudaPipeBytes / std::bit_ceil<unsigned>(domain.ranks)) {}

void PeerPipes::exchange(const TeamView& team, std::span<const Transfer> transfers, const StreamCall& on) {
  for (const std::vector<Transfer>& batch : cut_into_batches(transfers, team.rank, team.ranks, kMaxMoves))
    launch_batch(team, batch, on);
}

Move PeerPipes::move_of(const TeamView& team, const Transfer& transfer) const {
  const int peer = transfer.peer();
  const bool sends = transfer.sends();
  Workspace& mine = team.mine();
  Workspace& theirs = team.workspace(peer);
  return {.buffer = transfer.buffer,
          .row_bytes = transfer.bytes(),
          .mine = mine.pipe_ends[sends][peer],
          .theirs = theirs.pipe_ends[!sends][team.rank],
          .slots = sends ? mine.pipes + peer * pipe_bytes_ : theirs.pipes + team.rank * pipe_bytes_,
          .rows = 1,
          .peer = static_cast<int16_t>(peer),
          .sends = sends,
          .type = transfer.collective.type};
}

// Returns whether there are any long sends.
bool PeerPipes::lend_slots(std::span<Move> moves) const {
  const auto is_long = [&](const Move& move) { return move.sends && move.row_bytes > pipe_bytes_; };
  const size_t count = std::ranges::count_if(moves, is_long);
  size_t start = 0;
  for (Move& move : moves | std::views::filter(is_long)) {
    move.long_start = static_cast<uint16_t>(start);
    move.long_slot =
        static_cast<uint16_t>((kCudaLongSendBytes >> lane_shift_) / kPeerPipeSlots / kLongSendUnit / count);
    start += size_t{move.long_slot} * kPeerPipeSlots;
  }
  return count > 0;
}

void PeerPipes::launch_batch(const TeamView& team, std::span<const Transfer> transfers,
                             const StreamCall& on) {
  TransferArguments arguments = on.transfer_arguments((pipe_bytes_ >> lane_shift_) / kPeerPipeSlots);
  arguments.lane_shift = lane_shift_;
  std::vector<Pipe*> pipes;
  size_t lanes = 1;
  for (const Transfer& transfer : transfers) {
    const Move move = move_of(team, transfer);
    lanes = std::max(lanes, divide_up(move.row_bytes, arguments.span_of(move)));
    if (arguments.add(move).after < 0) pipes.emplace_back(&pipe_of(transfer))->order.join(on.stream);
  }
  if (lend_slots({arguments.moves, static_cast<size_t>(arguments.count)}))
    arguments.long_sends_in = &team.mine();

  const auto needed = static_cast<int>(divide_up(lanes, kMaxMoves / arguments.count));
  const int granted = pipes.front()->claim.take(static_cast<int>(lanes), on.captures, needed);
  arguments.lanes_per_block = static_cast<int>(divide_up(lanes, granted));
  launch(transfer_kernel(), static_cast<int>(divide_up(lanes, arguments.lanes_per_block)), arguments,
         on.stream);
  for (Pipe* const pipe : pipes) pipe->order.record(on.stream);
}

}  // namespace weft::cuda
