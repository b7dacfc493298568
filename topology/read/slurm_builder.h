#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "topology/model/inventory.h"

namespace weft {

// Names that one file's ranges may expand to, in all.
inline constexpr size_t kMaxExpandedNames = 1'000'000;
inline constexpr int kMaxTreeDepth = 32;

// Makes an Inventory from the entries of topology.conf or topology.yaml. Lists are in Slurm's notation.
class SlurmBuilder {
 public:
  void add_switch(int line, std::string_view name, std::string_view nodes, std::string_view children);
  void add_block(int line, std::string_view name, std::string_view nodes);
  void add_block_size(int line, std::string_view size);
  Inventory finish() &&;

 private:
  struct Parent {
    int line;
    std::vector<std::string> child_names;
    std::vector<int> children;
  };

  std::vector<std::string> expand(int line, std::string_view list);
  std::vector<int> hosts_of(int line, std::string_view list);
  int find_level(int index, int depth);

  Inventory inventory_;
  Fabric fabric_;
  std::vector<Parent> parents_;  // by switch
  std::unordered_map<std::string, int> hosts_;
  std::unordered_map<std::string, int> switches_;
  std::unordered_map<std::string, int> block_lines_;
  size_t names_left_ = kMaxExpandedNames;
};

}  // namespace weft
