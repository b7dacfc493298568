#pragma once

#include "call.h"
#include "group.h"

namespace weft::pytorch {

// As Gloo's: each rank gathers the entries of all, and sums them. This blocks until all ranks have told how
// many they have.
void add_sparse_all_reduce(Call& call, Group& group, int ranks, const at::Tensor& tensor,
                           const c10d::ReduceOp& op);

}  // namespace weft::pytorch
