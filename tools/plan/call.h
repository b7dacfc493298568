// A call as the command line and a step file describe it.
#pragma once

#include <string>

#include "collectives/collective.h"

namespace weft::tools {

struct CallOptions {
  std::string type = "float32";
  std::string op = "sum";
  std::string wire = "plain";
};

// Without its count. These throw ErrorCode::invalid_argument.
Collective make_call(CollectiveKind kind, const CallOptions& options);
// `bytes` is the whole buffer. It is rounded down to whole elements for each rank, as `weft bench` does.
Collective with_bytes(Collective call, size_t bytes, int ranks);

}  // namespace weft::tools
