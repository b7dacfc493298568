// One rank's view of the workspaces of a host's ranks, and the exchange with which every call begins.
//
// A rank does not read back what it has written there: a peer's read takes the line out of its cache.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/call/call.h"
#include "runtime/host/ring.h"
#include "runtime/host/simd/fold.h"
#include "runtime/host/workspace.h"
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

  // Of the current call; the first is 1.
  uint64_t sequence() const { return sequence_; }
  const Mailbox& mailbox(int rank) const { return workspaces_[rank].mailbox[sequence_ & 1]; }

  // Begins the next call.
  void announce(const Call& call, std::span<const std::byte> payload);
  // Stalled until every rank has announced; then done or mismatch.
  Progress meet();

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

  // Before a rank that has failed hands its output back to the caller, it calls the first, and then waits
  // until the second is false for every peer. See OutputClaim.
  void close_outputs() const { workspaces_.front().outputs_closed = true; }
  bool claims_outputs(int rank) const { return workspaces_[rank].claims_outputs; }

  Ring contributions;
  Ring results;
  Ring filled_cells;
  Ring folded_cells;

 private:
  void reclaim_other_mailbox() const;
  FoldInputs inputs() const { return {collective_.type, collective_.op, sources_, factors_.data()}; }

  std::span<Workspace> workspaces_;
  int rank_;
  uint64_t sequence_ = 0;
  size_t payload_bytes_ = 0;
  size_t previous_payload_bytes_ = 0;
  Collective collective_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> outputs_;
  std::vector<double> factors_;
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
