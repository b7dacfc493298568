// `weft bench moe`: an expert layer's routing, dispatch and combine, with experts that do nothing.
#pragma once

#include "tools/bench/report.h"
#include "tools/moe_options.h"

namespace weft::bench {

// Collective. Rank 0 prints the times. Returns whether every result was right.
bool bench_moe(Communicator& comm, Bed& bed, std::span<const moe::Layer> layers, BufferKind buffers,
               const Method& method, Format format);

}  // namespace weft::bench
