// A kernel's view of its domain: the ranks, their workspaces, and their parts of a window.
#pragma once

#include "runtime/cuda/kernels/primitives/workspace.h"

namespace weft::cuda {

inline constexpr int kWarp = 32;

// Ranks are local ranks here.
struct TeamView {
  std::byte* first_workspace;
  size_t stride;
  HostWords* host;
  uint64_t timeout_ns;
  int rank;
  int ranks;
  int most_blocks;  // that a call is planned for
  Metering metering;

  WEFT_HOST_DEVICE Workspace& workspace(int peer) const {
    return *reinterpret_cast<Workspace*>(first_workspace + peer * stride);
  }
  WEFT_HOST_DEVICE Workspace& mine() const { return workspace(rank); }
};

// For an index below twice the count.
WEFT_HOST_DEVICE int wrap(int index, int count) { return index < count ? index : index - count; }

WEFT_HOST_DEVICE bool is_aligned(const void* address, size_t alignment) {
  return reinterpret_cast<uintptr_t>(address) % alignment == 0;
}

}  // namespace weft::cuda
