// The calls of weft/moe.h, on tensors that weft.torch.moe has checked and allocated.
#pragma once

#include <weft/moe.h>

#include "call.h"

namespace weft::pytorch {

struct Routing {
  // In the order of weft_moe_routing, from top_k to max_tokens.
  std::array<int, 7> options;
  // places, counts, offsets, source_counts and sizes.
  std::array<at::Tensor, 5> tensors;
};

void add_route(Call& call, const Routing& given, const at::Tensor& expert_ids, int max_blocks);
// The first of each list is the values. Then come the scales, for 8-bit floats, and the extras. With a cast,
// only the rows have scales.
void add_dispatch(Call& call, const Routing& given, const Tensors& tokens, const Tensors& rows, int cast,
                  int max_blocks);
void add_combine(Call& call, const Routing& given, const at::Tensor& rows, const MaybeTensor& weights,
                 const at::Tensor& tokens, int max_blocks);

}  // namespace weft::pytorch
