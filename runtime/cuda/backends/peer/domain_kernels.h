// The back end of Weft's own kernels, with the calls that no other back end has.
#pragma once

#include "runtime/call/norm_call.h"
#include "runtime/cuda/backends/backend.h"
#include "runtime/cuda/kernels/moe/moe_kernels.h"

namespace weft::cuda {

// For a rank that has peers in its domain. These add the team and the plan to the arguments.
class DomainKernels : public Backend {
 public:
  using Backend::run;
  virtual void run(const KernelPlan& plan, const NormCall& call, const StreamCall& on) = 0;
  // `max_blocks` is this rank's own cap, or 0.
  virtual void run(RouteArguments arguments, int max_blocks, const StreamCall& on) = 0;
  virtual void run(DispatchArguments arguments, int max_blocks, const StreamCall& on) = 0;
  virtual void run(CombineArguments arguments, int max_blocks, const StreamCall& on) = 0;
};

}  // namespace weft::cuda
