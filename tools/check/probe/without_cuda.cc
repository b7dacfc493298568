// Takes the place of gpu.cc where nvcc is missing.
#include "support/error.h"
#include "tools/check/probe/probes.h"

namespace weft::checking {

VisibleGpus find_gpus() { return {.fault = "this Weft was built without CUDA", .is_unsupported = true}; }

Outcome probe_gpu(const Task&, Seconds) { fail(ErrorCode::unsupported, "{}", find_gpus().fault); }

}  // namespace weft::checking
