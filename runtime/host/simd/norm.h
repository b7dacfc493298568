// The residual and the RMSNorm behind an all-reduce, on host memory.
#pragma once

#include "runtime/call/norm_call.h"

namespace weft::host {

// `sums` may be where the normed rows go.
void normalise(const Norm& norm, DataType type, const std::byte* sums);

}  // namespace weft::host
