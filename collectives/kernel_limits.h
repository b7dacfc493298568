// The sizes of the kernels' shared buffers. The planner offers only what fits.
#pragma once

#include <cstddef>

namespace weft {

// How many host calls a rank can be ahead of another, by short rooted calls in which it only sends.
inline constexpr int kMostCallsAhead = 64;
inline constexpr size_t kHostOneShotBytes = size_t{32} << 10;  // one rank's whole input
inline constexpr size_t kHostSliceBytes = size_t{512} << 10;   // all the shares of a slice
inline constexpr size_t kHostShareBytes = size_t{128} << 10;
// Fitted on 2 to 16 cores of Xeons with 2 MiB of L2. Larger slices fall out of it, and smaller ones need more
// flags.
inline constexpr size_t kHostUsualSliceBytes = size_t{256} << 10;
// Of input and output together. Below it, a caller that reads its output loses more by streaming than the
// call gains.
inline constexpr size_t kHostStreamingFrom = size_t{16} << 20;
inline constexpr size_t kHostShareGranule = 64;
inline constexpr int kMaxHostRanks = kHostSliceBytes / kHostShareGranule;

inline constexpr int kMaxCudaRanks = 576;  // of a domain; the sizes of arrays depend on it, and nothing else
inline constexpr int kMaxCudaBlocks = 256;
inline constexpr int kCudaBlockThreads = 512;
inline constexpr int kCudaWorkerThreads =
    kCudaBlockThreads - 32;               // of a pipeline; one warp talks to the peers
inline constexpr int kCudaFoldGroup = 8;  // the sources of a fold whose loads are in flight together
inline constexpr int kCudaSlots = 4;      // of staging, for each block
inline constexpr size_t kCudaPacketPayload = 8;
inline constexpr size_t kCudaPacketBytes = size_t{2} << 20;  // payload that a rank receives in one shot
inline constexpr size_t kCudaStagingBytes = size_t{24} << 20;
inline constexpr size_t kCudaStepBytes = size_t{7680}
                                         << 10;  // that a GPU stages at a time: still in L2 two steps later
inline constexpr size_t kCudaPipeBytes = size_t{8} << 20;      // for sends, to all peers together
inline constexpr size_t kCudaLongSendBytes = size_t{8} << 20;  // more, for the long sends of one launch
inline constexpr int kMaxPipeLanes = 32;
inline constexpr int kMaxUnevenKernelRanks = 96;  // whose parts fit in a kernel's arguments
// An uneven part's slices are multiples of this. Each part has twice this much room to spare in a slot.
inline constexpr size_t kCudaUnevenGranule = 128;
// Of expert parallelism: a token's rows fit in one slot of staging.
inline constexpr int kMaxTopK = 1024;
inline constexpr size_t kMaxTokenBytes = size_t{4} << 20;
inline constexpr size_t kCudaShareGranule = 512;
inline constexpr size_t kCudaChunkBytes = size_t{512} << 10;  // of pinned memory, for a call that is staged

}  // namespace weft
