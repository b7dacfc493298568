// The real NCCL behind the front end.
#pragma once

#include "transport/nccl/abi.h"

namespace weft::nccl_front {

using namespace nccl;

void* find_in_nccl(const char* name);
// Whether NCCL's own code is at this address.
bool is_in_nccl(const void* code);

// Looked up at the first use, by when the program has loaded its NCCL.
const Functions& real();

}  // namespace weft::nccl_front
