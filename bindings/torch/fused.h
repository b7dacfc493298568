// The calls of weft/fused.h, and the peers' buffers of weft/device.h.
#pragma once

#include <torch/csrc/distributed/c10d/Types.hpp>

#include "call.h"
#include "group.h"

namespace weft::pytorch {

// `output` may be `input` in an all-reduce, and may be float32 where that is narrower.
void add_reduction(Call& call, int parts, const at::Tensor& output, const at::Tensor& input,
                   const c10d::ReduceOp& op, bool scatters, int wire, const MaybeTensor& feedback);

// The outputs are the normed rows, the new residual and, if the first is 8-bit, its scales.
void add_norm(Call& call, const Tensors& outputs, const at::Tensor& input, const MaybeTensor& residual,
              const at::Tensor& weight, double epsilon, bool adds_one);

// Collective. Bytes of every rank that this one can reach, and its own place among them.
std::pair<int, Tensors> allocate_with_peers(Group& group, int64_t bytes, c10::Device device);

}  // namespace weft::pytorch
