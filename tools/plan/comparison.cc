// Two systems side by side.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "support/units.h"
#include "tools/plan/report.h"

namespace weft::tools {
namespace {

using Json = nlohmann::ordered_json;

// What a report has times for: a step's or a layer's calls, a sweep's sizes, or its one call.
Json timed_entries(const Json& report) {
  return report.contains("calls")   ? report["calls"]
         : report.contains("sweep") ? report["sweep"]
                                    : Json::array({report});
}

std::string label_of(const Json& entry, const Json& report) {
  if (entry.contains("tokens"))
    return fmt::format("{} of {} tokens", entry["call"].get<std::string>(), entry["tokens"].dump());
  std::string label = entry.value("name", "");
  if (!label.empty()) return label;
  label = entry.value("collective", report.value("collective", ""));
  if (label != "barrier") label += " of " + format_bytes(entry["bytes"]);
  const std::string over = entry.value("over", report.value("over", ""));
  return over == kWorld ? label : label + " over " + over;
}

Json compared(const Json& first, const Json& second, const char* time) {
  const double base = first[time];
  return {{"time_us", {first[time], second[time]}},
          {"ratio", base > 0 ? Json(second[time].get<double>() / base) : Json()}};
}

}  // namespace

Json report_comparison(const Json& first, const Json& second) {
  const bool is_step = first.contains("total_us");
  const std::array entries{timed_entries(first), timed_entries(second)};
  Json rows = Json::array();
  for (size_t index = 0; index < entries[0].size(); ++index) {
    const Json& one = entries[0][index];
    const Json& other = entries[1][index];
    Json row{{"name", label_of(one, first)},
             {"count", one.value("count", size_t{1})},
             {"chosen", Json::array({one.value("chosen", ""), other.value("chosen", "")})},
             {"rate_is_assumed", Json::array({one.value("rate_is_assumed", first["rate_is_assumed"]),
                                              other.value("rate_is_assumed", second["rate_is_assumed"])})}};
    row.update(compared(one, other, is_step ? "total_us" : "predicted_us"));
    rows.push_back(row);
  }
  Json report{{"format", "weft-plan-comparison"},
              {"version", first["version"]},
              {"systems", Json::array({first, second})},
              {"rows", rows}};
  if (is_step) report["total"] = compared(first, second, "total_us");
  return report;
}

}  // namespace weft::tools
