#pragma once

#include <span>
#include <vector>

#include "tools/bench/bed.h"

namespace weft::bench {

struct Method {
  int warm_up_calls = 5;
  int rounds =
      1;  // the contenders take turns round by round, so that a change in the machine hits them alike
  int calls_per_round = 20;
  int checks = 1;  // further calls whose results are checked, up to the first that is wrong
};

// Over the samples, each of which is its slowest rank's.
struct Measurement {
  double median_us = 0;
  double p99_us = 0;
  uint64_t wrong = 0;            // elements, on all ranks together
  std::vector<double> round_us;  // the median of each round
};

// Collective. One result for each contender, the same on every rank.
std::vector<Measurement> measure(Communicator& comm, Bed& bed, const Collective& collective,
                                 std::span<const Contender> contenders, const Method& method);

// Enough calls for a steady median, and few enough for a short run.
int default_calls(size_t bytes, int most);

// The call that comes closest to `bytes` in its longer buffer, without going over. Its count may be 0.
Collective sized(Collective collective, size_t bytes, int ranks);

Contender weft_contender(std::string name, Communicator& comm, Bed& bed, size_t most_bytes, BufferKind kind,
                         bool in_place = false);

// The name of what the communicator runs for this call.
std::string planned_algorithm(Communicator& comm, weft_memory memory, const Collective& collective);

// For the kinds of weft_collective. `scaled_sum` is used if the collective's operator is that.
void call_weft(weft_comm* comm, const Collective& collective, weft_op scaled_sum, const std::byte* in,
               std::byte* out, void* stream);

}  // namespace weft::bench
