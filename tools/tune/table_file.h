// The file in which `weft tune` saves its choices.
#pragma once

#include <filesystem>
#include <optional>

#include "collectives/tuning_table.h"

namespace weft::tools {

class TableFile {
 public:
  // At `output`, or else where the user's jobs look. A user without such a folder gets a warning, and a file
  // in the working directory. Throws ErrorCode::invalid_argument now, before the time is spent, if the path
  // holds something else or cannot be written.
  TableFile(const std::optional<std::string>& output, JobShape job);

  // Replaces the file in one step. What it has for this job shape on other collectives and sizes stays, and
  // so does what it has on the other kind of memory.
  void save(std::span<const TunedChoice> choices) const;

  const std::filesystem::path& path() const { return path_; }
  bool is_found_unasked() const { return is_found_unasked_; }

 private:
  TuningTable read_earlier() const;

  JobShape job_;
  std::filesystem::path path_;
  bool is_found_unasked_ = false;
};

}  // namespace weft::tools
