// What rank 0 asks of the ranks, and what they answer.
#pragma once

#include <array>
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
  step,      // a nap and a fixed piece of work
  counters,  // `text` has their rise since the first such task, as lines of "device\tname\trise\tis a fault"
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
  int gpu = 0;  // CUDA's numbers
  int other_gpu = 0;
  int place = 0;
  int places = 0;
  std::array<char, 128> nccl_id{};
};

struct Measured {
  double gbyte_per_s = 0;
  double time_us = 0;  // between hosts, half of the fastest round trip
  double busy = 0;     // the share of a stream's time in which this end had work
  uint64_t wrong_bytes = 0;
};

struct Outcome : Measured {
  std::string text;
  std::string error;
  bool lost = false;  // the rank did not answer, and will not be asked again

  WEFT_FIELDS(Outcome, gbyte_per_s, time_us, busy, wrong_bytes, text, error)
};

// One round: runs the tasks at once, and gives their outcomes in the same order.
using RunRound = std::function<std::vector<Outcome>(const std::vector<Task>&)>;

}  // namespace weft::checking
