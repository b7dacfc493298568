#include "runtime/cuda/backends/rounds.h"

#include "runtime/cuda/backends/local_step.h"

namespace weft::cuda {
namespace {

Transfer bytes_for(CollectiveKind kind, int peer, const std::byte* buffer, size_t bytes) {
  return {{.count = bytes, .root = peer, .kind = kind}, const_cast<std::byte*>(buffer)};
}

}  // namespace

void enqueue_rounds(ScheduleCursor& cursor, const StepBuffers& buffers, int ranks,
                    const std::function<void(std::span<const Transfer>)>& exchange, cudaStream_t stream) {
  std::vector<Transfer> group;
  while (const Step* const step = cursor.next()) {
    if (!step->is_transfer()) {
      launch_local_step(*step, buffers, ranks, stream);
      continue;
    }
    const bool sends = step->destinations.front().is_link();
    const Operand& local = sends ? step->sources.front() : step->destinations.front();
    const Operand& link = sends ? step->destinations.front() : step->sources.front();
    group.push_back(bytes_for(sends ? CollectiveKind::send : CollectiveKind::receive, link.peer,
                              buffers.locate(local), local.bytes(step->count, buffers.call.collective.type)));
    if (!step->closes_group) continue;
    exchange(group);
    group.clear();
  }
}

std::vector<Transfer> parts_of(const Call& call, int rank, int ranks) {
  const Collective& collective = call.collective;
  const size_t bytes = collective.bytes();
  std::vector<Transfer> transfers;
  for (int peer = 0; peer < ranks; ++peer) {
    const bool sends = collective.has_input(rank) && collective.has_output(peer);
    const bool receives = collective.has_input(peer) && collective.has_output(rank);
    const std::byte* const from =
        sends ? call.in + (input_has_parts(collective.kind) ? peer * bytes : 0) : nullptr;
    const std::byte* const to =
        receives ? call.out + (output_has_parts(collective.kind) ? peer * bytes : 0) : nullptr;
    if (peer == rank && from == to) continue;
    if (sends) transfers.push_back(bytes_for(CollectiveKind::send, peer, from, bytes));
    if (receives) transfers.push_back(bytes_for(CollectiveKind::receive, peer, to, bytes));
  }
  return transfers;
}

}  // namespace weft::cuda
