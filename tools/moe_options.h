// The options that describe a layer to `weft bench` and `weft plan`. A norm has some of those of experts.
#pragma once

#include <string>
#include <vector>

#include "collectives/moe/cost.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace weft::tools {

inline constexpr const char* kMoeName = "moe";
inline constexpr const char* kNormName = "all-reduce-norm";

struct MoeOptions {
  void add_to(CLI::App& command);
  // Throws if the command line has an option that its collective would ignore. Of the command's other
  // options, a layer takes all but those in `not_for_layers`.
  static void check(const CLI::App& command, const std::string& collective,
                    std::initializer_list<const char*> not_for_layers);
  static bool is_layer(const std::string& collective) {
    return collective == kMoeName || collective == kNormName;
  }
  // An empty name is bfloat16.
  static DataType row_type(const std::string& name);
  // One for each number of tokens.
  std::vector<moe::Layer> layers(const std::string& type, int ranks) const;

  std::vector<int> tokens{128, 4096};
  int hidden = 7168;
  int top_k = 8;
  int experts = 0;
  std::string layout = "expert";
  bool casts = false;
  bool has_capacity = false;
};

// "hidden 7168 of bfloat16, top-8 of 256 experts, a row for each expert"
std::string describe_layer(const moe::Layer& layer);

}  // namespace weft::tools
