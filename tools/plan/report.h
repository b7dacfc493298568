// The reports of `weft plan`, as JSON. Each is about the slowest of the groups.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "tools/moe_options.h"
#include "tools/plan/groups.h"
#include "tools/plan/step.h"

namespace weft::tools {

// The candidates for one call. With `simulates`, host schedules are also timed step by step.
nlohmann::ordered_json report_call(const Groups& groups, const Collective& call, bool simulates);
// The choices for sizes from one element to 16 GiB, and where they change. `call`'s count is ignored.
nlohmann::ordered_json report_sweep(const Groups& groups, const Collective& call);
// What the calls of an expert layer move, and their times. The layers differ only in their tokens.
nlohmann::ordered_json report_moe(const Groups& groups, std::span<const moe::Layer> layers);
// Each call's time and share, if they run one after another.
nlohmann::ordered_json report_step(const Job& job, std::span<const StepCall> calls);
// Two reports of one kind, on different systems.
nlohmann::ordered_json report_comparison(const nlohmann::ordered_json& first,
                                         const nlohmann::ordered_json& second);

// Any of these reports, for people.
std::string report_as_text(const nlohmann::ordered_json& report);

}  // namespace weft::tools
