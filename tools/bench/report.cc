#include "tools/bench/report.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>
#include <cstdio>

#include "support/text.h"

namespace weft::bench {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

struct Column {
  const char* field;
  const char* title;
  const char* unit;
  int width;
};
// A row's text has those of these that the run has, and then the algorithm.
constexpr auto kColumns = std::to_array<Column>({{"bytes", "size", "(B)", 11},
                                                 {"count", "count", "(elements)", 12},
                                                 {"type", "type", "", 11},
                                                 {"op", "redop", "", 10},
                                                 {"time_us", "time", "(us)", 10},
                                                 {"p99_us", "p99", "(us)", 10},
                                                 {"predicted_us", "predicted", "(us)", 10},
                                                 {"algbw_gbps", "algbw", "(GB/s)", 8},
                                                 {"busbw_gbps", "busbw", "(GB/s)", 8},
                                                 {"wrong", "#wrong", "", 7},
                                                 {"nccl_time_us", "NCCL", "(us)", 10},
                                                 {"nccl_wrong", "#wrong", "(NCCL)", 7},
                                                 {"speedup", "speedup", "", 8}});

Json fields_of(const Row& row, const RunDescription& run) {
  const Collective& collective = row.collective;
  const double time_us = row.measurement.median_us;
  const auto wrong_in = [&](const Measurement& measurement) {
    return run.checks_results ? Json(measurement.wrong) : Json();
  };
  Json fields{{"bytes", collective.whole_bytes(run.ranks)},
              {"count", collective.count},
              {"type", name_of(collective.type)},
              {"op", reduces(collective.kind) ? name_of(collective.op) : "none"},
              {"time_us", time_us},
              {"p99_us", row.measurement.p99_us},
              {"algbw_gbps", static_cast<double>(collective.whole_bytes(run.ranks)) / time_us / 1e3},
              {"busbw_gbps", bus_bandwidth(collective, run.ranks, time_us)},
              {"wrong", wrong_in(row.measurement)},
              {"algorithm", row.algorithm},
              {"predicted_us", row.predicted_us ? Json(*row.predicted_us) : Json()},
              {"planned", row.is_planned}};
  if (run.rival.empty()) return fields;
  const Measurement rival = row.rival.value_or(Measurement{});
  fields["nccl_time_us"] = rival.median_us;
  fields["nccl_busbw_gbps"] = bus_bandwidth(collective, run.ranks, rival.median_us);
  fields["nccl_wrong"] = wrong_in(rival);
  fields["speedup"] = rival.median_us / time_us;
  return fields;
}

// Every cell is a number or one of Weft's own names, so none needs quoting.
std::string cell_of(const Json& value, int decimals) {
  if (value.is_null()) return "N/A";
  return value.is_string()         ? value.get<std::string>()
         : value.is_number_float() ? fmt::format("{:.{}f}", value.get<double>(), decimals)
                                   : value.dump();
}

template <class Cell>
void print_text_line(char mark, const Json& fields, Cell cell, std::string_view last) {
  std::string line(1, mark);
  for (const Column& column : kColumns) {
    if (fields.contains(column.field)) line += fmt::format("{:>{}} ", cell(column), column.width);
  }
  line += fmt::format(" {}", last);
  fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
}

void print_csv_line(const Json& fields, bool names) {
  std::string line;
  for (const auto& [name, value] : fields.items())
    line += (line.empty() ? "" : ",") + (names ? name : cell_of(value, 6));
  fmt::print("{}\n", line);
}

}  // namespace

void RunRecord::print_comments() const {
  std::vector<std::string> versions;
  versions.reserve(drivers.size());
  for (const auto& [component, version] : drivers)
    versions.push_back(fmt::format("{} {}", component, version));
  fmt::print("# {}\n# {}\n", provenance.line(), join(versions, ", "));
}

void RunRecord::add_to(Json& report) const {
  report["date"] = checking::utc_time(provenance.date);
  report["weft_version"] = provenance.version;
  report["command"] = provenance.command;
  report["drivers"] = drivers;
}

std::string RunDescription::headline() const {
  return fmt::format("{} on {}: {}, {} buffers, {}{}", collective, count_of(ranks, "rank"), bed, buffers,
                     in_place ? "in place" : "out of place", rival.empty() ? "" : "; beside " + rival);
}

double bus_bandwidth(const Collective& collective, int ranks, double time_us) {
  return bus_factor(collective.kind, ranks) * static_cast<double>(collective.whole_bytes(ranks)) / time_us /
         1e3;
}

Report::Report(Format format, RunDescription run) : format_(format), run_(std::move(run)) {
  const Json fields = fields_of({}, run_);
  if (format_ == Format::csv) print_csv_line(fields, true);
  if (format_ != Format::text) return;
  fmt::print("# {}\n", run_.headline());
  run_.record.print_comments();
  print_text_line('#', fields, std::mem_fn(&Column::title), "algorithm");
  print_text_line('#', fields, std::mem_fn(&Column::unit), run_.sweeps ? "(*: the planner's choice)" : "");
}

void Report::add(const Row& row) {
  rows_.push_back(row);
  const Json fields = fields_of(row, run_);
  if (format_ == Format::csv) print_csv_line(fields, false);
  if (format_ == Format::text) {
    print_text_line(
        ' ', fields, [&](const Column& column) { return cell_of(fields[column.field], 2); },
        row.algorithm + (run_.sweeps && row.is_planned ? " *" : ""));
  }
  std::fflush(stdout);
}

void Report::finish() const {
  if (format_ != Format::json) return;
  Json document{{"format", "weft-bench"},   {"version", kFormatVersion}, {"collective", run_.collective},
                {"ranks", run_.ranks},      {"device", run_.device},     {"buffers", run_.buffers},
                {"in_place", run_.in_place}};
  run_.record.add_to(document);
  if (!run_.rival.empty()) document["compared_with"] = run_.rival;
  Json& results = document["results"] = Json::array();
  for (const Row& row : rows_) results.push_back(fields_of(row, run_));
  fmt::print("{}\n", document.dump(2));
}

}  // namespace weft::bench
