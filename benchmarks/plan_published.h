// Other people's NCCL timings, and the fit of the model's figures to them. docs/planning.md names the
// sources.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "collectives/cost/nccl_model.h"

namespace weft::published {

struct Timing {
  NcclTeam team;
  Collective call;
  double time_us;
};

struct Table {
  std::string name;
  std::vector<Timing> timings;
  bool is_presets_kind = true;  // otherwise its preset is only the nearest machine
};

// A CSV file with the columns collective, ranks, nodes, bytes, time_us and busbw_GBps, from such a system.
// Given a machine, it takes the rows that name it in a further column.
Table read_table(const std::filesystem::path& file, std::string_view preset, std::string_view machine = {});
// Those that the built-in figures are fitted to.
std::vector<Table> read_tables(const std::filesystem::path& folder);

// predicted / measured - 1
double error_of(const Timing& timing, const NcclFigures& figures);

// The absolute errors of one or more tables.
class Errors {
 public:
  Errors() = default;
  Errors(const Table& table, const NcclFigures& figures) { add(table, figures); }
  void add(const Table& table, const NcclFigures& figures);

  double median() const { return (sorted_[(sorted_.size() - 1) / 2] + sorted_[sorted_.size() / 2]) / 2; }
  double worst() const { return sorted_.back(); }

 private:
  std::vector<double> sorted_;
};

// Always starts from the same round figures. `left_out` names a table that it does not see.
NcclFigures fit(std::span<const Table> tables, std::string_view left_out = {});

}  // namespace weft::published
