#include "tools/bench/layer.h"

#include <fmt/format.h>

namespace weft::bench {
namespace {

void print_line(const nlohmann::ordered_json& row, Format format, bool is_heading) {
  std::string line;
  for (const auto& [name, value] : row.items()) {
    const std::string cell = is_heading                ? name
                             : value.is_number_float() ? fmt::format("{:.2f}", value.get<double>())
                             : value.is_null()         ? "N/A"
                             : value.is_string()       ? value.get<std::string>()
                                                       : value.dump();
    line += format == Format::csv ? (line.empty() ? "" : ",") + cell
                                  : fmt::format("{:>{}}", cell, std::max<size_t>(name.size() + 2, 10));
  }
  if (is_heading && format == Format::text) line.front() = '#';
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

}  // namespace

double median_us(Communicator& comm, Bed& bed, const Method& method, const std::function<void(void*)>& call) {
  std::vector<double> samples;
  if (method.warm_up_calls > 0) bed.make_round(call, method.warm_up_calls)(samples);
  samples.clear();
  const Bed::Round round = bed.make_round(call, method.calls_per_round);
  for (int count = 0; count < method.rounds; ++count) round(samples);
  comm.all_reduce(samples, WEFT_MAX);
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

bool report_layers(Communicator& comm, const Bed& bed, const char* name, const std::string& description,
                   Format format, size_t count,
                   const std::function<nlohmann::ordered_json(size_t index)>& measure) {
  const bool prints = comm.rank() == 0 && format != Format::json;
  std::optional<RunRecord> record;
  if (comm.rank() == 0) record.emplace(bed.memory() == WEFT_MEMORY_CUDA);
  if (record && format == Format::text) {
    fmt::print("# {} on {} ranks: {}; {}\n", name, comm.size(), bed.describe(), description);
    record->print_comments();
  }
  nlohmann::ordered_json rows;
  bool is_right = true;
  for (size_t index = 0; index < count; ++index) {
    const nlohmann::ordered_json& row = rows.emplace_back(measure(index));
    is_right &= row["wrong"].is_null() || row["wrong"] == 0;
    if (prints && rows.size() == 1) print_line(row, format, true);
    if (prints) print_line(row, format, false);
  }
  if (record && format == Format::json) {
    nlohmann::ordered_json report{{"format", fmt::format("weft-bench-{}", name)},
                                  {"version", 1},
                                  {"ranks", comm.size()},
                                  {"bed", bed.describe()},
                                  {"layer", description},
                                  {"results", rows}};
    record->add_to(report);
    fmt::print("{}\n", report.dump(2));
  }
  comm.barrier();  // a launcher would end rank 0 at the first failed exit
  return is_right;
}

}  // namespace weft::bench
