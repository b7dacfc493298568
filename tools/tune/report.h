#pragma once

#include <filesystem>
#include <span>

#include "collectives/tuning_table.h"
#include "tools/output_file.h"

namespace weft::tools {

// The candidates' times for one call.
struct Race {
  struct Entry {
    std::string name;
    double predicted_us = 0;
    double time_us = 0;
  };

  CollectiveKind kind;
  uint64_t bytes;
  std::vector<Entry> entries;  // the planner's own choice first

  const Entry& fastest() const;
  // The planner's choice stays unless another is faster by more than noise.
  const Entry& winner() const;
};

// Each kind's races follow each other, by rising size.
std::vector<TunedChoice> choices_of(std::span<const Race> races);

void print_race(const Race& race, bool with_heading);
void print_summary(std::span<const Race> races, const std::string& path);
void print_json(std::span<const Race> races);

class TableFile {
 public:
  // Throws ErrorCode::invalid_argument now, before the time is spent, if the path holds something else or
  // cannot be written.
  explicit TableFile(const std::filesystem::path& path);

  // The file's choices for other collectives stay, if they are for the same job shape.
  void save(TuningTable::Section section);

 private:
  OutputFile file_;
  TuningTable table_;
};

}  // namespace weft::tools
