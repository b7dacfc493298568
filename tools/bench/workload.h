#pragma once

#include <span>
#include <vector>

#include "collectives/collective.h"
#include "tools/bench/reference.h"
#include "tools/bench/traffic.h"

namespace weft::bench {

enum class Floats {
  whole,       // and small, so that any order of summation gives the same result
  cancelling,  // of very different sizes, so that only the contract's order gives the expected one
};

// One rank's inputs for a collective, and the output that they must give. Each rank repeats a random pattern
// of its own. The period is prime, so that a misplaced share shows.
class Workload {
 public:
  Workload(const Collective& collective, int rank, int ranks, Floats floats = Floats::whole);

  // Of a scaled sum.
  static double factor(int rank) { return 1 + rank % 2; }

  const Collective& collective() const { return collective_; }
  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  size_t input_bytes() const { return collective_.input_bytes(ranks_); }
  size_t output_bytes() const { return collective_.output_bytes(ranks_); }

  // Where the buffers lie in one that holds both.
  size_t in_place_input_offset() const {
    return input_bytes() < output_bytes() ? rank_ * collective_.bytes() : 0;
  }
  size_t in_place_output_offset() const {
    return output_bytes() < input_bytes() ? rank_ * collective_.bytes() : 0;
  }

  // Of a kind that is_point_to_point. They are worked out beforehand, so that no timed call pays for that.
  const Parts& sent() const { return sent_; }
  const Parts& received() const { return received_; }

  // Calls `send(peer, address, bytes)` and `receive(peer, address, bytes)` for each part that is not empty.
  template <class Send, class Receive>
  void for_each_transfer(const std::byte* in, std::byte* out, const Send& send,
                         const Receive& receive) const {
    const size_t size = size_of(collective_.type);
    for (int peer = 0; peer < ranks_; ++peer) {
      if (sent_.counts[peer] > 0) send(peer, in + sent_.offsets[peer] * size, sent_.counts[peer] * size);
      if (received_.counts[peer] > 0)
        receive(peer, out + received_.offsets[peer] * size, received_.counts[peer] * size);
    }
  }

  void fill(std::span<std::byte> input) const;
  size_t count_wrong(std::span<const std::byte> output) const;

 private:
  size_t count_wrong_in_parts(std::span<const std::byte> output) const;
  size_t count_wrong(std::span<const std::byte> data, const reference::Bytes& pattern,
                     size_t first_byte) const;

  Collective collective_;
  int rank_;
  int ranks_;
  double tolerance_;
  std::vector<reference::Bytes> patterns_;  // by rank
  reference::Bytes reduced_;
  Parts sent_;
  Parts received_;
};

}  // namespace weft::bench
