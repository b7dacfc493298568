// The options that describe an expert layer to `weft bench moe` and `weft plan moe`.
#pragma once

#include <string>
#include <vector>

#include "collectives/moe/cost.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace weft::tools {

inline constexpr const char* kMoeName = "moe";

struct MoeOptions {
  void add_to(CLI::App& command);
  // Throws if the command line has an option that its collective would ignore. Of the command's other
  // options, `moe` takes all but those in `not_for_moe`.
  static void check(const CLI::App& command, bool is_moe, std::initializer_list<const char*> not_for_moe);
  // One for each number of tokens. An empty `type` is bfloat16.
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
