// What rank 0 asks of the ranks, and what they answer.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/codec.h"

namespace weft::checking {

enum class Probe : int32_t {
  // Between two ranks on a rail. Both ends get the task, and the receiver's outcome has the figures.
  greet,
  stream,  // for `seconds`, after a few round trips if it `pings`
  echo,    // `bytes` there and back
  // Inside a host.
  shared_memory,
  step,    // a nap and a fixed piece of work
  health,  // `text` is a HostHealth, encoded
  gpu_memory,
  to_gpu,
  from_gpu,
  gpu_to_gpu,
  // Through a new NCCL communicator, in which this GPU has `place` of `places`.
  nccl_id,      // `text` is the name for one
  nccl_stream,  // one direction after the other; each end's outcome is for what it received
  nccl_all_reduce,
};

// Travels as its bytes.
struct Task {
  Probe probe = Probe::greet;
  int rank = 0;
  int rail = 0;
  int peer = 0;
  bool sends = false;
  double seconds = 0;
  bool pings = false;  // for a rail that has no other task
  uint64_t bytes = 0;
  bool with_gpus = false;  // for Probe::health
  int gpu = 0;             // CUDA's numbers
  int other_gpu = 0;
  int place = 0;
  int places = 0;
  std::array<char, 128> nccl_id{};
};

struct Measured {
  double gbyte_per_s = 0;
  double time_us = 0;  // between hosts, half of the fastest round trip
  // Shares of a stream's time: what the processor may have cost, which is 1 if its thread never ran out of
  // work; and what that thread worked.
  double cpu_share = 0;
  double work_share = 0;
  double cpu_delay_us = 0;  // the part of `time_us` that was spent waiting for a core
  uint64_t wrong_bytes = 0;
  bool drops_large = false;  // a stream stalled at its start, although short messages had passed
};

// The most that the rate could have been, had the processor cost nothing.
inline double ceiling_of(const Measured& measured) {
  return measured.cpu_share < 1 ? measured.gbyte_per_s / (1 - measured.cpu_share) : INFINITY;
}

struct Outcome : Measured {
  std::string text;
  std::string error;
  bool lost = false;  // the rank did not answer, and will not be asked again

  WEFT_FIELDS(Outcome, gbyte_per_s, time_us, cpu_share, work_share, cpu_delay_us, wrong_bytes, drops_large,
              text, error)
};

// One round: runs the tasks at once, and gives their outcomes in the same order.
using RunRound = std::function<std::vector<Outcome>(const std::vector<Task>&)>;

}  // namespace weft::checking
