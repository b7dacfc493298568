// An all-reduce with a residual and an RMSNorm behind it. docs/fused.md states the arithmetic in words.
#pragma once

#include "collectives/moe/fp8.h"
#include "runtime/call/call.h"

namespace weft {

// Squares are summed by the contract's tree over a row's elements, so any cut of it into aligned runs of a
// power of two gives the same bits.
struct Norm {
  WEFT_HOST_DEVICE float inverse_rms(float sum_of_squares) const {
    return 1 / sqrtf(sum_of_squares / static_cast<float>(hidden) + epsilon);
  }
  WEFT_HOST_DEVICE int scales_of_a_row() const {
    return (hidden + moe::kValuesOfAScale - 1) / moe::kValuesOfAScale;
  }

  const std::byte* residual = nullptr;
  const std::byte* weight = nullptr;
  std::byte* new_residual = nullptr;
  std::byte* normed = nullptr;
  float* scales = nullptr;  // if `normed` is 8-bit
  int tokens = 0;
  int hidden = 1;
  float epsilon = 0;
  bool adds_one = false;
};

struct NormCall {
  void for_each_buffer(const auto& visit) const {
    for (const void* buffer : std::initializer_list<const void*>{sum.in, norm.residual, norm.weight,
                                                                 norm.new_residual, norm.normed, norm.scales})
      visit(buffer);
  }

  // An 8-bit `normed` is too narrow to hold the sum.
  bool needs_scratch() const { return norm.scales != nullptr; }

  Call sum;  // its output is `normed`, or null if it needs scratch
  Norm norm;
};

}  // namespace weft
