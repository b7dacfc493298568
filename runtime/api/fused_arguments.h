// Turns the arguments of <weft/fused.h> into requests, or throws ErrorCode::invalid_argument.
#pragma once

#include <weft/fused.h>

#include "runtime/call/norm_call.h"

namespace weft {

Call read_reduction(CollectiveKind kind, const weft_reduce_args* args, int rank, int ranks);
NormCall read_norm(const weft_rms_norm_args* args);

}  // namespace weft
