// The table that `weft tune` writes. docs/tuning.md describes the file.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/job_model.h"

namespace weft {

// What timings depend on. It leaves out names, so a table also fits other hosts of the same kind.
struct JobShape {
  static JobShape of(const JobModel& job);

  // Sixteen hexadecimal digits, the same on every machine and in every version.
  std::string hash() const;

  struct Level {
    std::string link;
    int switch_level = 0;
    int ranks = 0;
    uint64_t mbyte_per_s = 0;  // 0 where the rate is only assumed, since a later Weft may assume another
    bool operator==(const Level&) const = default;
  };

  std::string memory;  // "host" or "cuda"
  int ranks = 0;
  int hosts = 0;
  std::string placement;  // a hash of which ranks share a host
  std::vector<Level> tiers;
  std::vector<std::string> backends;
  bool reproducible = false;
  bool operator==(const JobShape&) const = default;
};

struct TuningTable {
  // A file has at most one for each kind of memory.
  struct Section {
    JobShape job;
    std::vector<TunedChoice> choices;
    bool operator==(const Section&) const = default;
  };
  std::vector<Section> sections;
  bool operator==(const TuningTable&) const = default;
};

// The fastest candidate at one size of the whole buffer.
struct Winner {
  uint64_t bytes;
  std::string algorithm;
  // It serves no size outside these.
  uint64_t min_bytes = 0;
  uint64_t max_bytes = UINT64_MAX;
};

// Each winner serves the sizes nearest to its own: the first from half its own, and the last up to twice its
// own. Sizes must rise. Those that a winner's limits leave out get a choice without an algorithm.
std::vector<TunedChoice> choices_between(CollectiveKind kind, std::span<const Winner> winners);

// The newer choices, and the older ones for all other sizes and collectives. A newer choice without an
// algorithm hands its sizes back to the cost model.
std::vector<TunedChoice> overlay(std::vector<TunedChoice> older, std::span<const TunedChoice> newer);

std::string write_tuning_table(const TuningTable& table);

inline constexpr size_t kMaxTuningTableBytes = kMiB;

// Throws ErrorCode::invalid_argument, with the reason, for a table that is damaged or of another version.
TuningTable read_tuning_table(std::string_view text);

// For PlannerOptions::tuned. Empty if the table has nothing on this kind of memory. Throws
// ErrorCode::invalid_argument, with the difference, if it was measured on another job shape.
std::vector<TunedChoice> choices_for(const TuningTable& table, const JobShape& job);

}  // namespace weft
