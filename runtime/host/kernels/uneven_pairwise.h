// An all-to-all or an all-gather with parts of any length, through cells that are swapped as in Pairwise. The
// first cell for each peer says how long the parts are, so the ranks agree on the number of turns.
#pragma once

#include <utility>
#include <vector>

#include "runtime/call/transfer.h"
#include "runtime/host/kernels/shared_team.h"

namespace weft::host {

class UnevenPairwise {
 public:
  static constexpr int kMostRanks = 1024;  // with room for a heading in each cell

  UnevenPairwise(SharedTeam& team, const Call& call, std::span<const Transfer> parts);

  Progress advance();

  struct Dispute {
    int sender;
    size_t sent_bytes;
    size_t expected_bytes;
  };
  // With any, the call stays stalled. Each is given once.
  std::vector<Dispute> take_disputes() { return std::exchange(disputes_, {}); }

 private:
  struct Peer {
    std::span<const std::byte> sent;
    std::span<std::byte> received;
  };

  Progress read_headings();
  void turn_cells();

  SharedTeam& team_;
  std::vector<Peer> peers_;
  size_t share_;
  bool stream_output_;
  size_t longest_ = 0;  // of this rank's parts, and then of all ranks'
  size_t slices_ = 0;   // once the ranks have met
  size_t turns_ = 0;
  bool is_disputed_ = false;
  std::vector<Dispute> disputes_;
};

}  // namespace weft::host
