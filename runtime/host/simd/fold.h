// The fold on host memory, with SIMD.
#pragma once

#include <cstddef>
#include <span>

#include "collectives/collective.h"
#include "runtime/host/simd/copy.h"

namespace weft::host {

struct FoldInputs {
  DataType type;
  ReduceOp op;
  std::span<const std::byte* const> sources;  // in rank order
  const double* factors;                      // one a source; read only for a scaled sum
  int divisor = 0;                            // of an average; 0: the number of sources
};

// Folds by the numerical contract, with the widest SIMD that this processor has. `out` may be one of the
// sources.
void fold(const FoldInputs& inputs, std::byte* out, size_t bytes);
// The same into another type: narrow floats into float32 partial sums, or those into the narrow result.
void fold_into(DataType out_type, const FoldInputs& inputs, std::byte* out, size_t count);
// One of the types is float32.
inline void convert(DataType type, const void* from, DataType out_type, void* out, size_t count) {
  const auto* const source = static_cast<const std::byte*>(from);
  fold_into(out_type, {type, ReduceOp::sum, {&source, 1}}, static_cast<std::byte*>(out), count);
}

// The same with an output for each source, which may be that source. With `stream`, the others go past the
// caches; see finish_streaming().
void fold_to_each(const FoldInputs& inputs, std::byte* const* outputs, size_t bytes, bool stream);

// Folds, and refills the sources that are cells while their lines are at hand. `turns` has one for each
// source, whose `in` is no longer than `out`. `out` may be a cell that is not refilled.
void fold_and_refill(const FoldInputs& inputs, std::span<std::byte> out, const CellTurn* turns, bool stream);

// "AVX3", "AVX2", "NEON", ...
const char* simd_target_name();

}  // namespace weft::host
