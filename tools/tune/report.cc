#include "tools/tune/report.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "support/text.h"
#include "tools/collective_names.h"

namespace weft::tools {
namespace {

constexpr double kCloseEnough = 1.15;
constexpr auto kColumns = "{:<15} {:>10}  {:<20} {:>11}  {:<20} {:>11} {:>6}  {}\n";

double loss_of(const Race& race) { return race.planned().time_us() / race.fastest().time_us(); }

nlohmann::ordered_json result_of(const Race& race) {
  auto candidates = nlohmann::ordered_json::array();
  for (const Race::Entry& entry : race.entries) {
    candidates.push_back({{"name", entry.name},
                          {"predicted_us", entry.predicted_us},
                          {"time_us", entry.time_us()},
                          {"spread_us", entry.spread_us()}});
  }
  auto refused = nlohmann::ordered_json::array();
  for (const Race::Entry* entry : race.refused())
    refused.push_back(
        {{"name", entry->name}, {"gain_us", race.gain_us(*entry)}, {"noise_us", race.noise_us(*entry)}});
  return {
      {"collective", command_name(race.kind)}, {"bytes", race.bytes},      {"planned", race.planned().name},
      {"chosen", race.winner().name},          {"candidates", candidates}, {"refused", refused}};
}

}  // namespace

void print_race(const Race& race, bool with_heading) {
  if (with_heading)
    fmt::print(kColumns, "# collective", "size", "fastest", "us", "planner's choice", "us", "ratio", "saved");
  const auto time = [](const Race::Entry& entry) { return fmt::format("{:.2f}", entry.time_us()); };
  fmt::print(kColumns, command_name(race.kind), format_bytes(race.bytes), race.fastest().name,
             time(race.fastest()), race.planned().name, time(race.planned()),
             fmt::format("{:.2f}", loss_of(race)), race.winner().name);
  std::fflush(stdout);
}

void print_summary(std::span<const Race> races, const TableFile& file) {
  for (const Race& race : races) {
    const std::vector<const Race::Entry*> refused = race.refused();
    if (refused.empty()) continue;
    const Race::Entry& best = *refused.front();
    fmt::print(
        "# Refused {} for {} of {}: its gain of {:.2f} us over {} is within the noise of {:.2f} us{}.\n",
        best.name, command_name(race.kind), format_bytes(race.bytes), race.gain_us(best), race.planned().name,
        race.noise_us(best),
        refused.size() > 1 ? "; likewise " + count_of(refused.size() - 1, "slower candidate") : "");
  }
  fmt::print("# The planner's own choice was within 15% of the fastest at {} of {} sizes.\n",
             std::ranges::count_if(races, [](const Race& race) { return loss_of(race) <= kCloseEnough; }),
             races.size());
  fmt::print("# {} {}\n",
             file.is_found_unasked() ? "Your later jobs of this shape will follow the choices saved in"
                                     : "To use the measured choices, set WEFT_TUNING to",
             printable(file.path().string()));
}

void print_json(std::span<const Race> races, const TableFile& file) {
  nlohmann::ordered_json report{
      {"format", "weft-tune"}, {"version", 1}, {"table", printable(file.path().string())}};
  for (const Race& race : races) report["results"].push_back(result_of(race));
  fmt::print("{}\n", report.dump(2));
}

}  // namespace weft::tools
