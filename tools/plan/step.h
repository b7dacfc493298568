// The calls of one training step, from a table with a row for each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/plan/call.h"
#include "tools/plan/mesh.h"

namespace weft::tools {

struct StepCall {
  int line = 0;
  std::string name;
  Collective call;  // without its count
  size_t bytes = 0;
  std::string over;  // from Mesh::group_name()
  size_t count = 1;
};

// `defaults` and `over` stand in for empty cells. Throws ErrorCode::invalid_argument, with the file and line.
std::vector<StepCall> read_step(const std::string& path, const Mesh& mesh, const CallOptions& defaults,
                                const std::optional<std::string>& over);

}  // namespace weft::tools
