// A job's ranks as a grid with named dimensions, as in PyTorch's DeviceMesh.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/model/team.h"

namespace weft::tools {

inline constexpr int kMaxPlannedRanks = 1 << 20;
// The group of all ranks.
inline constexpr const char* kWorld = "world";

class Mesh {
 public:
  struct Dimension {
    std::string name;
    int size = 1;
  };

  // Without dimensions, it has only the world.
  Mesh() = default;
  // "dp=18,tp=8". The last dimension is innermost. Throws ErrorCode::invalid_argument, as does group_name().
  explicit Mesh(std::string_view text);

  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  bool empty() const { return dimensions_.empty(); }
  int ranks() const { return ranks_; }

  // One spelling for "cp,dp", "DP+CP" and "dp cp": the dimensions in the mesh's order, as "dp+cp".
  std::string group_name(std::string_view text) const;
  // The sibling groups whose ranks differ only in the named dimensions. Each is in the order of its ranks.
  std::vector<Team> groups_over(const std::string& name, int job_ranks) const;

 private:
  std::vector<Dimension> dimensions_;
  int ranks_ = 1;
};

}  // namespace weft::tools
