#include "tools/tune/race.h"

#include <algorithm>
#include <utility>

namespace weft::tools {
namespace {

std::vector<double> in_rising_order(std::vector<double> times) {
  std::ranges::sort(times);
  return times;
}

}  // namespace

double Race::Entry::time_us() const { return in_rising_order(round_us)[round_us.size() / 2]; }

double Race::Entry::spread_us() const {
  const std::vector<double> times = in_rising_order(round_us);
  const size_t quarter = (times.size() - 1) / 4;
  return times[times.size() - 1 - quarter] - times[quarter];
}

const Race::Entry& Race::fastest() const { return *std::ranges::min_element(entries, {}, &Entry::time_us); }

double Race::noise_us(const Entry& entry) const {
  // Rounds cannot show what differs from run to run, such as where the buffers lie.
  constexpr double kLeastShare = 0.03;
  return std::max(planned().spread_us() + entry.spread_us(), kLeastShare * planned().time_us());
}

const Race::Entry& Race::winner() const {
  const Entry* best = &planned();
  for (const Entry& entry : entries) {
    if (gain_us(entry) > noise_us(entry) && entry.time_us() < best->time_us()) best = &entry;
  }
  return *best;
}

std::vector<const Race::Entry*> Race::refused() const {
  const double winning_us = winner().time_us();
  std::vector<const Entry*> faster;
  for (const Entry& entry : entries) {
    if (entry.time_us() < winning_us) faster.push_back(&entry);
  }
  std::ranges::sort(faster, {}, &Entry::time_us);
  return faster;
}

std::vector<TunedChoice> choices_of(std::span<const Race> races) {
  std::vector<TunedChoice> choices;
  std::vector<Winner> winners;
  for (size_t index = 0; index < races.size(); ++index) {
    const Race& race = races[index];
    // A choice that merely stays must not move the planner's crossovers, for which nothing was measured.
    winners.push_back(
        &race.winner() == &race.planned()
            ? Winner{race.bytes, race.planned().name, race.planned_min_bytes, race.planned_max_bytes}
            : Winner{race.bytes, race.winner().name});
    if (index + 1 < races.size() && races[index + 1].kind == race.kind) continue;
    std::ranges::move(choices_between(race.kind, std::exchange(winners, {})), std::back_inserter(choices));
  }
  return choices;
}

}  // namespace weft::tools
