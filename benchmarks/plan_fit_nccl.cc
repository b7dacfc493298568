// Fits the figures of the NCCL model, and checks the fit by leaving out one table at a time and on
// tables that it never sees.
#include <fmt/format.h>

#include "benchmarks/plan_published.h"
#include "support/units.h"

namespace weft::published {
namespace {

constexpr const char* kUsage = "usage: plan_fit_nccl FOLDER_OF_TABLES [PRESET=OTHER_TABLE]...";

void print(const NcclFigures& figures) {
  fmt::print("    .protocols = {{{{");
  for (const auto& [start, hop, network_hop, efficiency, network_efficiency] : figures.protocols) {
    fmt::print("{{{:.3g}, {:.3g}, {:.3g}, {:.3g}, {:.3g}}}, ", start, hop, network_hop, efficiency,
               network_efficiency);
  }
  fmt::print("}}}},\n");
  for (const auto& [name, value] : {std::pair{"ampere_latency", figures.ampere_latency},
                                    {"blackwell_latency", figures.blackwell_latency},
                                    {"lone_rank_latency", figures.lone_rank_latency},
                                    {"chunk_latency", figures.chunk_latency},
                                    {"few_ranks_loss", figures.few_ranks_loss},
                                    {"tree_efficiency", figures.tree_efficiency},
                                    {"deep_tree_gbyte_per_s", figures.deep_tree_gbyte_per_s},
                                    {"switch_fill_us", figures.switch_fill_us},
                                    {"switch_efficiency", figures.switch_efficiency},
                                    {"blackwell_switch_efficiency", figures.blackwell_switch_efficiency},
                                    {"deep_switch_gbyte_per_s", figures.deep_switch_gbyte_per_s},
                                    {"long_send_us", figures.long_send_us}})
    fmt::print("    .{} = {:.3g},\n", name, value);
}

void print_row(std::string_view name, size_t timings, const Errors& built_in, std::string_view left_out) {
  fmt::print("{:<26}{:>8}{:>9.1f}%{:>9.0f}%{:>10}\n", name, timings, 100 * built_in.median(),
             100 * built_in.worst(), left_out);
}

std::string median_of(const Errors& errors) { return fmt::format("{:.1f}%", 100 * errors.median()); }

void print_misses(const Table& table) {
  for (const Timing& timing : table.timings) {
    const double error = error_of(timing, kNcclFigures);
    if (std::abs(error) <= 0.4) continue;
    const int ranks = timing.team.domains.ranks();
    fmt::print("{:<26}{:+.0f}% for {} of {} on {} ranks\n", table.name, 100 * error,
               name_of(timing.call.kind), format_bytes(timing.call.whole_bytes(ranks)), ranks);
  }
}

void run(const char* folder) {
  const std::vector<Table> tables = read_tables(folder);
  print(fit(tables));
  fmt::print("\n{:<26}{:>8}{:>10}{:>10}{:>10}\n", "built-in figures", "timings", "median", "worst",
             "left out");
  size_t timings = 0;
  Errors built_in;
  Errors left_out;
  for (const Table& table : tables) {
    const NcclFigures blind = fit(tables, table.name);
    print_row(table.name, table.timings.size(), {table, kNcclFigures}, median_of({table, blind}));
    timings += table.timings.size();
    built_in.add(table, kNcclFigures);
    left_out.add(table, blind);
  }
  print_row("all", timings, built_in, median_of(left_out));
  fmt::print("\n");
  for (const Table& table : tables) print_misses(table);
}

void check_unseen(std::string_view argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string_view::npos) throw std::invalid_argument(kUsage);
  const Table table = read_table(argument.substr(equals + 1), argument.substr(0, equals));
  print_row(table.name, table.timings.size(), {table, kNcclFigures}, "unseen");
}

}  // namespace
}  // namespace weft::published

int main(int argc, char** argv) {
  try {
    if (argc < 2) throw std::invalid_argument(weft::published::kUsage);
    weft::published::run(argv[1]);
    for (int index = 2; index < argc; ++index) weft::published::check_unseen(argv[index]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
