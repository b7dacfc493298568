#include "tools/moe_options.h"

#include <CLI/CLI.hpp>

#include "collectives/kernel_limits.h"
#include "support/error.h"
#include "support/units.h"
#include "tools/collective_names.h"

namespace weft::tools {
namespace {

constexpr const char* kMoeGroup = "Options of layers";
constexpr int kUsualExperts = 256;

}  // namespace

void MoeOptions::add_to(CLI::App& command) {
  const auto number = [&](const char* name, auto& value, const char* help, int most) {
    return command.add_option(name, value, help)->check(CLI::Range(1, most))->group(kMoeGroup);
  };
  number("--tokens", tokens, "Tokens of each rank", 1 << 20)->delimiter(',')->allow_extra_args(false);
  number("--hidden", hidden, "Values of a token", 1 << 20);
  number("--top-k", top_k, "Experts of a token", kMaxTopK);
  number("--experts", experts, "Experts of all ranks (256, rounded up to a multiple of the ranks)", 1 << 30)
      ->default_str("");
  command.add_option("--layout", layout, "A row for each of a token's experts, or for each of its ranks")
      ->check(CLI::IsMember({"expert", "rank"}))
      ->group(kMoeGroup);
  command.add_flag("--fp8", casts, "Cast the tokens on their way")->group(kMoeGroup);
  command.add_flag("--capacity", has_capacity, "State a capacity, as a CUDA graph needs")->group(kMoeGroup);
}

void MoeOptions::check(const CLI::App& command, const std::string& collective,
                       std::initializer_list<const char*> not_for_layers) {
  for (const CLI::Option* const option : command.get_options()) {
    if (option->count() == 0) continue;
    const std::string name = option->get_name();
    const bool is_for_norm =
        collective == kNormName && (name == "--tokens" || name == "--hidden" || name == "--fp8");
    if (option->get_group() == kMoeGroup && collective != kMoeName && !is_for_norm)
      fail(ErrorCode::invalid_argument, "{} is only for moe", name);
    if (is_layer(collective) && std::ranges::count(not_for_layers, name) > 0)
      fail(ErrorCode::invalid_argument, "{} is not for {}", name, collective);
  }
}

DataType MoeOptions::row_type(const std::string& name) {
  const DataType type = name.empty() ? DataType::bfloat16 : parse_type(name);
  if (type != DataType::bfloat16 && type != DataType::float16 && type != DataType::float32)
    fail(ErrorCode::invalid_argument, "a layer takes -d bfloat16, float16 or float32; for 8 bits, add --fp8");
  return type;
}

std::vector<moe::Layer> MoeOptions::layers(const std::string& type_name, int ranks) const {
  const DataType type = row_type(type_name);
  const int all = experts > 0 ? experts : static_cast<int>(round_up(kUsualExperts, ranks));
  if (all % ranks != 0 || all / ranks > moe::kMaxLocalExperts) {
    fail(ErrorCode::invalid_argument, "--experts must be a multiple of the {} ranks, with up to {} on each",
         ranks, moe::kMaxLocalExperts);
  }
  if (top_k > all) fail(ErrorCode::invalid_argument, "--top-k {} is more than the {} experts", top_k, all);
  std::vector<moe::Layer> layers;
  layers.reserve(tokens.size());
  for (const int count : tokens) {
    layers.push_back({count, hidden, top_k, all, type,
                      layout == "rank" ? moe::Layout::by_rank : moe::Layout::by_expert, casts, has_capacity});
  }
  return layers;
}

std::string describe_layer(const moe::Layer& layer) {
  return fmt::format("hidden {} of {}{}, top-{} of {} experts, a row for each {}{}", layer.hidden,
                     name_of(layer.type), layer.casts ? " cast to FP8" : "", layer.top_k, layer.experts,
                     layer.layout == moe::Layout::by_rank ? "rank" : "expert",
                     layer.has_capacity ? ", with a capacity" : "");
}

}  // namespace weft::tools
