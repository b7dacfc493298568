// The kernels for an all-reduce with a residual and an RMSNorm behind it. Every rank gets the sums, and
// normalises all rows itself, so the links carry only what a plain all-reduce sends.
#pragma once

#include "collectives/norm_plan.h"
#include "runtime/call/norm_call.h"
#include "runtime/cuda/kernels/entry_point.h"
#include "runtime/cuda/kernels/primitives/team.h"

namespace weft::cuda {

struct NormArguments {
  TeamView team;
  Collective signature;
  const std::byte* in;
  Norm norm;
  bool is_aligned;  // every row of every array, to 16 bytes
  int pieces;       // of a row
  int run;          // the pieces of a warp, with packets; the rows of a slice, in a pipeline
  Slices slices;
};

// The type is bfloat16, float16 or float32.
EntryPoint<NormArguments> packet_norm_kernel(const NormArguments& arguments);
EntryPoint<NormArguments> pipeline_norm_kernel(const NormArguments& arguments);
// It has no team, and its input is the sums.
EntryPoint<NormArguments> local_norm_kernel(const NormArguments& arguments);

}  // namespace weft::cuda
