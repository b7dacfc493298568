#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <weft/weft.h>

#include "control/settings.h"
#include "runtime/host/simd/fold.h"
#include "tools/command.h"

namespace weft::tools {
namespace {

int print_info(bool as_json) {
  const Settings& settings = process_settings();
  nlohmann::ordered_json info{{"version", weft_version()},
                              {"simd", host::simd_target_name()},
                              {"cuda", WEFT_CUDA_BUILD[0] ? nlohmann::json(WEFT_CUDA_BUILD) : nullptr},
                              {"pmix", WEFT_PMIX_BUILD[0] ? nlohmann::json(WEFT_PMIX_BUILD) : nullptr}};
  if (as_json) {
    for (const Variable& variable : variables()) {
      info["settings"].push_back(
          {{"name", variable.name}, {"value", variable.show(settings)}, {"meaning", variable.meaning}});
    }
    fmt::print("{}\n", info.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
    return kExitSuccess;
  }
  for (const auto& [name, value] : info.items()) {
    fmt::print("{:<18} {}\n", name, value.is_null() ? "not built in" : value.get<std::string>());
  }
  fmt::print("\n");
  for (const Variable& variable : variables()) {
    fmt::print("{:<18} {:<10} {}\n", variable.name, variable.show(settings), variable.meaning);
  }
  return kExitSuccess;
}

}  // namespace

Action define_info(CLI::App& command) {
  const auto format = std::make_shared<std::string>("text");
  command.add_option("--format", *format, "How to print")->check(CLI::IsMember({"text", "json"}));
  return [format] { return print_info(*format == "json"); };
}

}  // namespace weft::tools
