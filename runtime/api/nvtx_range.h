// Shows a call in Nsight Systems. Without a profiler it costs three tests of a word.
#pragma once

#ifdef WEFT_HAS_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace weft {

class NvtxRange {
 public:
#ifdef WEFT_HAS_NVTX
  explicit NvtxRange(const char* name) {
    // NVTX would start itself on first use, but rewrites its table while other threads read it.
    [[maybe_unused]] static const bool started = (nvtxInitialize(nullptr), true);
    nvtxRangePushA(name);
  }
  ~NvtxRange() { nvtxRangePop(); }
#else
  explicit NvtxRange(const char* /*name*/) {}
#endif
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
};

}  // namespace weft
