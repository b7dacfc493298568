// NCCL, loaded when it is first needed.
#pragma once

#include "transport/nccl/abi.h"

namespace weft::nccl {

struct Library : Functions {
  // The one that the process has loaded already, if any, and never a library in front of it. Throws
  // ErrorCode::unsupported if there is none, or if it is too old.
  static const Library& get();
  // Throws with NCCL's own account.
  void check(Result result, const char* what) const;
};

}  // namespace weft::nccl
