// The table that `weft tune` writes. docs/planning.md describes the file.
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
  // At most one for each kind of memory.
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
};

// Each winner serves the sizes nearest to its own, and the last up to twice its own. Sizes must rise.
std::vector<TunedChoice> choices_between(CollectiveKind kind, std::span<const Winner> winners);

std::string write_tuning_table(const TuningTable& table);

inline constexpr size_t kMaxTuningTableBytes = kMiB;

// Throws ErrorCode::invalid_argument, with the reason, for a table that is damaged or of another version.
TuningTable read_tuning_table(std::string_view text);

// For PlannerOptions::tuned. Empty if the table has nothing on this kind of memory. Throws
// ErrorCode::invalid_argument, with the difference, if it was measured on another job shape.
std::vector<TunedChoice> choices_for(const TuningTable& table, const JobShape& job);

}  // namespace weft
