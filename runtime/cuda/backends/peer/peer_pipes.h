// Sends and receives between the GPUs of a job that is one domain.
#pragma once

#include <map>

#include "runtime/cuda/backends/backend.h"
#include "runtime/cuda/backends/peer/block_claim.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

// A sender writes to its own GPU, and the receiver reads from there. Each transfer waits only for earlier
// ones between the same two ranks.
class PeerPipes {
 public:
  // `domain` is equal on every rank.
  PeerPipes(const DomainModel& domain, GpuRoom room);

  void exchange(const TeamView& team, std::span<const Transfer> transfers, const StreamCall& on);

 private:
  struct Pipe {
    explicit Pipe(GpuRoom room) : claim(room, order) {}

    StreamOrder order;
    BlockClaim claim;  // of the launches whose first move it has
  };

  Pipe& pipe_of(const Transfer& transfer) { return pipes_.try_emplace(transfer.key(), room_).first->second; }
  Move move_of(const TeamView& team, const Transfer& transfer) const;
  bool lend_slots(std::span<Move> moves) const;
  void launch_batch(const TeamView& team, std::span<const Transfer> transfers, const StreamCall& on);

  GpuRoom room_;
  int lane_shift_;
  size_t pipe_bytes_;
  std::map<int, Pipe> pipes_;
};

}  // namespace weft::cuda
