// The shapes of the kernels that fuse an RMSNorm into an all-reduce on GPUs.
#pragma once

#include "collectives/kernel_plan.h"

namespace weft {

// What one warp takes of a row at a time.
inline constexpr int kNormPacketPiece = 128;  // values
inline constexpr int kNormPipelinePieceBytes = 2048;
inline constexpr int kMostNormPieces = 512;  // whose squares are summed at a time

// Turns the plan of the plain all-reduce into the fused kernel's, if that can hold such rows.
std::optional<KernelPlan> fuse_norm(KernelPlan plan, const DomainModel& domain, const Collective& collective);

}  // namespace weft
