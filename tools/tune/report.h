// What `weft tune` prints.
#pragma once

#include "tools/tune/race.h"
#include "tools/tune/table_file.h"

namespace weft::tools {

void print_race(const Race& race, bool with_heading);
void print_summary(std::span<const Race> races, const TableFile& file);
void print_json(std::span<const Race> races, const TableFile& file);

}  // namespace weft::tools
