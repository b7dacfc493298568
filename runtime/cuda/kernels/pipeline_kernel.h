// The kernel for long calls.
#pragma once

#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/zero_copy.h"

namespace weft::cuda {

// Copies between the parts of a caller's buffer and cells of staging. Part i belongs to the i-th rank from
// `first_peer` on.
struct StagedCopies {
  static constexpr int kPeersCell = -1;

  std::byte* buffer = nullptr;
  size_t bytes = 0;
  int parts = 0;
  int first_peer = 0;
  int first_part = 0;  // to be copied
  int cell = 0;
  bool is_local = false;  // in this rank's staging, and not the peer's
  // If set, this rank's own part is not staged, and comes from here.
  const std::byte* own = nullptr;
};

struct StagedFold {
  const std::byte* own = nullptr;  // this rank's contribution; the others' are in the cells of their ranks
  size_t bytes = 0;
  std::byte* out = nullptr;
  bool is_collected = false;  // the result also goes to the cell after the last rank's
  bool is_aligned = false;
};

struct PipelineArguments {
  TeamView team;
  Call call;
  ZeroCopyArguments zero_copy;
  size_t part_bytes;
  Slices slices;
  int cells;  // of a slot
  StagedCopies contribute;
  StagedFold fold;
  StagedCopies collect;
};

EntryPoint<PipelineArguments> pipeline_kernel_for(DataType type);
// For a narrow float.
EntryPoint<PipelineArguments> widening_kernel_for(DataType type);

}  // namespace weft::cuda
