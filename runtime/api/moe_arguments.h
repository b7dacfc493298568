// Turns the arguments of weft/moe.h into calls, or throws ErrorCode::invalid_argument.
#pragma once

#include <weft/moe.h>

#include "runtime/call/moe_call.h"

namespace weft {

moe::Call read_moe_route(const weft_moe_routing* routing, const void* ids, weft_dtype id_type, int ranks);
moe::Call read_moe_dispatch(const weft_moe_routing* routing, const weft_moe_dispatch_args* args, int ranks);
moe::Call read_moe_combine(const weft_moe_routing* routing, const weft_moe_combine_args* args, int ranks);

}  // namespace weft
