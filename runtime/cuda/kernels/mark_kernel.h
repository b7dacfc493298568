// The kernel that tells the host that a replayed graph has reached its first call, or has passed its last.
// One thread runs it.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

// Adds one to a count on the GPU, and shows the host the sum and the label in one word.
struct MarkArguments {
  uint64_t* count;
  uint64_t* word;
  uint64_t label;
  uint64_t* history = nullptr;  // if set, it keeps the last kReplaysKept words
};
inline constexpr int kMarkLabelBits = 20;

EntryPoint<MarkArguments> mark_kernel();

}  // namespace weft::cuda
