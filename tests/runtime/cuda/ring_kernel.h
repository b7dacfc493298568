// A kernel that is written with the public device API, as a program's would be.
#pragma once

#include <weft/device.h>

#include "runtime/cuda/kernels/entry_point.h"

namespace weft::cuda {

// In each turn, every thread passes its number, plus one, to the next rank's part.
struct RingArguments {
  weft_device_team team;
  weft_peer_buffer numbers;  // an int for each thread
  int turns;
  int first_slot;
};

EntryPoint<RingArguments> ring_kernel();

}  // namespace weft::cuda
