#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "collectives/planner.h"
#include "tools/moe_options.h"

namespace weft::tools {

// The candidates for one call. With `simulates`, host schedules are also timed step by step.
nlohmann::ordered_json report_call(const Planner& planner, const Collective& call, bool simulates);
// The choices for sizes from one element to 16 GiB, and where they change. `call`'s count is ignored.
nlohmann::ordered_json report_sweep(const Planner& planner, const Collective& call);
// What the calls of an expert layer move, and their times. The layers differ only in their tokens.
nlohmann::ordered_json report_moe(const Planner& planner, std::span<const moe::Layer> layers);

// Any of these reports, for people.
std::string report_as_text(const nlohmann::ordered_json& report);

}  // namespace weft::tools
