// The tables that `weft tune` saves for a user, and that jobs find without being told. There is a folder for
// each number of ranks, and in it a file for each job shape.
#pragma once

#include <filesystem>
#include <optional>

#include "collectives/tuning_table.h"

namespace weft {

// As WEFT_TUNING: follow no table, not even a saved one.
inline constexpr const char* kTuningOff = "off";
bool is_tuning_off(std::string_view setting);

// It need not exist. Nothing for a user without a home.
std::optional<std::filesystem::path> tuning_folder();
// Below tuning_folder(), such as "8-ranks/cuda-1f0c93d27be2a4c6.json".
std::filesystem::path saved_table_name(const JobShape& job);

// These throw ErrorCode::invalid_argument for what is another user's, or what anybody can write to.
void check_tuning_folder(const std::filesystem::path& folder);
TuningTable read_saved_table(const std::filesystem::path& file);

// Costs at most one stat.
bool has_saved_tables(int ranks);

// The sections of all the tables for that many ranks. What cannot be used gets one warning in a process.
TuningTable read_saved_tables(int ranks);

// The choices for exactly this shape, or none. If `warns`, there is one warning in a process about a table
// that would fit but for the job's links.
std::vector<TunedChoice> saved_choices_for(const TuningTable& saved, const JobShape& job, bool warns);

}  // namespace weft
