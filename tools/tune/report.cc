#include "tools/tune/results.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "support/text.h"
#include "tools/collective_names.h"

namespace weft::tools {
namespace {

constexpr double kNoise = 1.03;
constexpr double kCloseEnough = 1.15;
constexpr auto kColumns = "{:<15} {:>10}  {:<20} {:>11}  {:<20} {:>11} {:>6}\n";

double loss_of(const Race& race) { return race.entries.front().time_us / race.fastest().time_us; }

}  // namespace

const Race::Entry& Race::fastest() const { return *std::ranges::min_element(entries, {}, &Entry::time_us); }

const Race::Entry& Race::winner() const { return loss_of(*this) > kNoise ? fastest() : entries.front(); }

std::vector<TunedChoice> choices_of(std::span<const Race> races) {
  std::vector<TunedChoice> choices;
  std::vector<Winner> winners;
  for (size_t index = 0; index < races.size(); ++index) {
    const Race& race = races[index];
    winners.push_back({race.bytes, race.winner().name});
    if (index + 1 < races.size() && races[index + 1].kind == race.kind) continue;
    std::ranges::move(choices_between(race.kind, std::exchange(winners, {})), std::back_inserter(choices));
  }
  return choices;
}

void print_race(const Race& race, bool with_heading) {
  if (with_heading)
    fmt::print(kColumns, "# collective", "size", "fastest", "us", "planner's choice", "us", "ratio");
  const auto time = [](const Race::Entry& entry) { return fmt::format("{:.2f}", entry.time_us); };
  fmt::print(kColumns, command_name(race.kind), format_bytes(race.bytes), race.fastest().name,
             time(race.fastest()), race.entries.front().name, time(race.entries.front()),
             fmt::format("{:.2f}", loss_of(race)));
  std::fflush(stdout);
}

void print_summary(std::span<const Race> races, const std::string& path) {
  fmt::print("# The planner's own choice was within 15% of the fastest at {} of {} sizes.\n",
             std::ranges::count_if(races, [](const Race& race) { return loss_of(race) <= kCloseEnough; }),
             races.size());
  fmt::print("# To use the measured choices, set WEFT_TUNING to {}\n",
             printable(std::filesystem::absolute(path).string()));
}

// Every value is a number or one of Weft's own names, so none needs escaping.
void print_json(std::span<const Race> races) {
  std::vector<std::string> results;
  for (const Race& race : races) {
    std::vector<std::string> candidates;
    candidates.reserve(race.entries.size());
    for (const auto& [name, predicted_us, time_us] : race.entries)
      candidates.push_back(fmt::format(R"({{"name": "{}", "predicted_us": {:.3f}, "time_us": {:.3f}}})", name,
                                       predicted_us, time_us));
    results.push_back(fmt::format(
        R"({{"collective": "{}", "bytes": {}, "planned": "{}", "chosen": "{}", "candidates": [{}]}})",
        command_name(race.kind), race.bytes, race.entries.front().name, race.winner().name,
        fmt::join(candidates, ", ")));
  }
  fmt::print("{{\"format\": \"weft-tune\", \"version\": 1, \"results\": [\n  {}\n]}}\n",
             fmt::join(results, ",\n  "));
}

TableFile::TableFile(const std::filesystem::path& path) : file_("--output", path) {
  if (!std::filesystem::is_regular_file(path) || std::filesystem::is_empty(path)) return;
  table_ = in_context("--output " + path.string(),
                      [&] { return read_tuning_table(read_text_file(path, kMaxTuningTableBytes)); });
}

void TableFile::save(TuningTable::Section section) {
  const std::vector<TunedChoice> measured = section.choices;
  for (const TuningTable::Section& old : table_.sections) {
    if (old.job != section.job) continue;
    std::ranges::copy_if(old.choices, std::back_inserter(section.choices), [&](const TunedChoice& choice) {
      return std::ranges::count(measured, choice.kind, &TunedChoice::kind) == 0;
    });
  }
  std::erase_if(table_.sections,
                [&](const TuningTable::Section& old) { return old.job.memory == section.job.memory; });
  table_.sections.push_back(std::move(section));
  file_.write(write_tuning_table(table_));
}

}  // namespace weft::tools
