// One rank's view of the workspaces of a host's ranks.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/call/call.h"
#include "runtime/host/kernels/mailboxes.h"
#include "runtime/host/kernels/ring.h"
#include "runtime/host/kernels/workspace.h"
#include "runtime/host/simd/copy.h"
#include "runtime/host/simd/fold.h"
#include "runtime/progress/progress.h"

namespace weft::host {

struct Route {
  const std::byte* from;
  std::byte* to;
};

class SharedTeam {
 public:
  SharedTeam(std::span<Workspace> workspaces, int rank);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(workspaces_.size()); }
  int after(int rank) const { return rank + 1 == size() ? 0 : rank + 1; }
  Workspace& workspace(int rank) const { return workspaces_[rank]; }

  // All ranks begin a sliced call with this: where in cells or slots of `room` bytes its shares are to lie.
  // On a Xeon, a line that was among the last few thousand to pass between cores takes twice as long to pass
  // again. So calls take turns in several places: an odd number, so that a swapped cell comes back to the
  // core that has its lines.
  size_t rotate(size_t share, size_t room) {
    constexpr size_t kMostPlaces = 15;
    if (share < 4096) return 0;  // a reader's prefetcher would take the next place from its holder
    return rotations_++ % (std::min(room / share - 1, kMostPlaces) | 1) * share;
  }
  size_t cell_bytes() const { return cell_bytes_; }

  // Each two ranks have two cells in each set, and each of them holds one. Between calls, only a cell's
  // holder uses it.
  std::byte* cell(int holder, size_t slice, int peer) const {
    const size_t set = slice % kCellSets;
    if (are_swapped_[set]) std::swap(holder, peer);
    return workspaces_[holder].cells[set] + peer * cell_bytes_;
  }
  // All ranks do this alike: from now on, each holds the cells that its peers held for it.
  void swap_cells(size_t slice) { are_swapped_[slice % kCellSets] ^= true; }

  // Folds one piece, which `source(rank)` locates for each rank.
  template <class Source>
  void fold(const Source& source, std::byte* out, size_t bytes) {
    for (int rank = 0; rank < size(); ++rank) sources_[rank] = source(rank);
    host::fold(inputs(), out, bytes);
  }

  // The same with an output for each rank, which may be its source.
  template <class RouteOf>
  void fold_to_each(size_t bytes, const RouteOf& route_of, bool stream) {
    for (int rank = 0; rank < size(); ++rank) {
      const Route route = route_of(rank);
      sources_[rank] = route.from;
      outputs_[rank] = route.to;
    }
    host::fold_to_each(inputs(), outputs_.data(), bytes, stream);
  }

  // `turn_of(peer)` for each peer. Each rank starts with the next, so that they do not all read from one
  // core.
  template <class TurnOf>
  std::span<const CellTurn> turns(const TurnOf& turn_of) {
    for (int index = 0, peer = after(rank_); peer != rank_; peer = after(peer))
      turns_[index++] = turn_of(peer);
    return std::span(turns_).first(size() - 1);
  }

  // Folds `mine` and the peers' cells into `out`, and refills those.
  template <class TurnOf>
  void fold_and_refill(const std::byte* mine, std::span<std::byte> out, const TurnOf& turn_of, bool stream) {
    for (int rank = 0; rank < size(); ++rank) {
      turns_[rank] = rank == rank_ ? CellTurn{} : turn_of(rank);
      sources_[rank] = rank == rank_ ? mine : turns_[rank].cell;
    }
    host::fold_and_refill(inputs(), out, turns_.data(), stream);
  }

  // Before a rank that has failed hands its output back to the caller, it calls the first, and then waits
  // until the second is false for every peer. See OutputClaim.
  void close_outputs() const { workspaces_.front().outputs_closed = true; }
  bool claims_outputs(int rank) const { return workspaces_[rank].claims_outputs; }

  Mailboxes mailboxes;
  Ring slots;
  Ring filled_cells;
  Ring folded_cells;

 private:
  FoldInputs inputs() const {
    return {mailboxes.collective().type, mailboxes.collective().op, sources_, mailboxes.factors()};
  }

  std::span<Workspace> workspaces_;
  int rank_;
  size_t cell_bytes_;
  uint64_t rotations_ = 0;
  std::array<bool, kCellSets> are_swapped_{};
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> outputs_;
  std::vector<CellTurn> turns_;
};

// Around writes to the peers' own buffers. This claims and then looks, while a rank that has failed closes
// and then looks, so one sees the other.
class OutputClaim {
 public:
  explicit OutputClaim(const SharedTeam& team) : team_(team) { mine() = true; }
  OutputClaim(const OutputClaim&) = delete;
  OutputClaim& operator=(const OutputClaim&) = delete;
  ~OutputClaim() { mine().store(false, std::memory_order_release); }

  bool holds() const { return !team_.workspace(0).outputs_closed; }

 private:
  std::atomic<bool>& mine() const { return team_.workspace(team_.rank()).claims_outputs; }

  const SharedTeam& team_;
};

}  // namespace weft::host
