// `weft bench all-reduce-norm`: the fused call, beside the plain all-reduce of the same rows.
#pragma once

#include "tools/bench/report.h"

namespace weft::bench {

struct NormShape {
  std::vector<int> tokens;
  int hidden;
  DataType type;
  bool casts;
};

// Collective. Rank 0 prints the times. Returns whether every result was right.
bool bench_norm(Communicator& comm, Bed& bed, const NormShape& shape, BufferKind buffers,
                const Method& method, Format format);

}  // namespace weft::bench
