// Fits the figures of the NCCL model, and checks the fit by leaving out one table at a time and on
// tables that it never sees.
#include <fmt/format.h>

#include "benchmarks/plan_published.h"

namespace weft::published {
namespace {

constexpr const char* kUsage = "usage: plan_fit_nccl FOLDER_OF_TABLES [PRESET=OTHER_TABLE]...";

void print(const NcclFigures& figures) {
  fmt::print("    .launch_us = {:.3g},\n    .ampere_latency = {:.3g},\n    .blackwell_latency = {:.3g},\n",
             figures.launch_us, figures.ampere_latency, figures.blackwell_latency);
  fmt::print("    .protocols = {{{{");
  for (const auto& [hop, network_hop, efficiency, network_efficiency] : figures.protocols)
    fmt::print("{{{:.3g}, {:.3g}, {:.3g}, {:.3g}}}, ", hop, network_hop, efficiency, network_efficiency);
  fmt::print(
      "}}}},\n    .few_ranks_loss = {:.3g},\n    .tree_efficiency = {:.3g},\n    .switch_fill_us = {:.3g},\n",
      figures.few_ranks_loss, figures.tree_efficiency, figures.switch_fill_us);
  fmt::print("    .switch_efficiency = {:.3g},\n    .blackwell_switch_efficiency = {:.3g},\n",
             figures.switch_efficiency, figures.blackwell_switch_efficiency);
  fmt::print("    .deep_switch_efficiency = {:.3g},\n    .network_exchange_us = {:.3g},\n",
             figures.deep_switch_efficiency, figures.network_exchange_us);
}

void run(const char* folder) {
  const std::vector<Table> tables = read_tables(folder);
  const NcclFigures fitted = fit(tables);
  print(fitted);
  fmt::print("\n{:<26}{:>8}{:>10}{:>10}{:>10}\n", "median error", "timings", "built in", "fitted",
             "left out");
  for (const Table& table : tables) {
    const auto percent = [&](const NcclFigures& figures) { return 100 * median_error({&table, 1}, figures); };
    fmt::print("{:<26}{:>8}{:>9.1f}%{:>9.1f}%{:>9.1f}%\n", table.name, table.timings.size(),
               percent(kNcclFigures), percent(fitted), percent(fit(tables, table.name)));
  }
  fmt::print("{:<34}{:>9.1f}%{:>9.1f}%\n", "all", 100 * median_error(tables, kNcclFigures),
             100 * median_error(tables, fitted));
}

void check_unseen(std::string_view argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string_view::npos) throw std::invalid_argument(kUsage);
  const Table table = read_table(argument.substr(equals + 1), argument.substr(0, equals));
  fmt::print("{:<26}{:>8}{:>9.1f}%{:>10}\n", table.name, table.timings.size(),
             100 * median_error({&table, 1}, kNcclFigures), "unseen");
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
