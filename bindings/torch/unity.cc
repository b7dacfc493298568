// PyTorch's headers take far longer to compile than this code, so it is all one translation unit.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "backend.cc"
#include "call.cc"
#include "cuda_allocator.cc"
#include "cuda_work.cc"
#include "elements.cc"
#include "fused.cc"
#include "group.cc"
#include "host_work.cc"
#include "module.cc"
#include "moe.cc"
#include "operations.cc"
#include "regroup.cc"
#include "shared_pools.cc"
#include "store_bootstrap.cc"
// NOLINTEND(bugprone-suspicious-include)
