#include "benchmarks/plan_published.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>

#include "collectives/cost/constants.h"
#include "support/text.h"
#include "topology/catalogue/presets.h"

namespace weft::published {
namespace {

constexpr std::pair<const char*, const char*> kPresetOfTable[] = {
    {"a100_1node", "dgx-a100"},
    {"a100_2nodes_sophia", "dgx-a100"},
    {"h100_1node", "dgx-h100"},
    {"h100_ib400_2and4nodes", "dgx-h100"},
    {"b200_1node", "dgx-b200"},
    {"gb200_1tray", "gb200-nvl72"},
    {"gb200_nvl72_1_2_20racks", "gb200-nvl72"},
    {"gb300_nvl4to64_peak", "gb300-nvl72"},
};

constexpr NcclFigures kStart{
    .launch_us = 5,
    .ampere_latency = 1,
    .blackwell_latency = 1,
    .protocols = {{{1, 2, 0.25, 0.25}, {2, 5, 0.5, 0.5}, {5, 14, 0.8, 0.8}}},
    .few_ranks_loss = 0.25,
    .tree_efficiency = 1,
    .switch_fill_us = 5,
    .switch_efficiency = 0.6,
    .blackwell_switch_efficiency = 0.8,
    .deep_switch_efficiency = 0.8,
    .network_exchange_us = 20,
};

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
constexpr std::string_view kHeader = "collective,ranks,nodes,bytes,time_us,busbw_GBps";

double positive_number(std::string_view cell) {
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (error != std::errc() || end != cell.data() + cell.size() || !std::isfinite(value) || value <= 0)
    fail(kInvalid, "'{}' is not a positive number", cell);
  return value;
}

class RowReader {
 public:
  explicit RowReader(std::string_view preset) : preset_(preset) {}

  // Empty for point-to-point tests, which the planner does not predict.
  std::optional<Timing> read(std::string_view row) {
    using enum CollectiveKind;
    static const std::map<std::string_view, CollectiveKind> kinds{{"all_reduce", all_reduce},
                                                                  {"all_gather", all_gather},
                                                                  {"reduce_scatter", reduce_scatter},
                                                                  {"alltoall", all_to_all}};
    std::vector<std::string_view> cells;
    for (const auto cell : std::views::split(row, ',')) cells.push_back(trim({cell.begin(), cell.end()}));
    if (cells.size() != 6) fail(kInvalid, "a row needs 6 cells");
    if (cells[0] == "sendrecv") return std::nullopt;
    if (!kinds.contains(cells[0])) fail(kInvalid, "'{}' is not a collective of nccl-tests", cells[0]);
    const CollectiveKind kind = kinds.at(cells[0]);
    const std::optional<int> ranks = to_integer(cells[1]);
    const std::optional<size_t> bytes = to_integer<size_t>(cells[3]);
    if (!ranks || *ranks < 2 || !bytes) fail(kInvalid, "a row needs 2 or more ranks, and whole bytes");

    const double bus_bytes =
        static_cast<double>(*bytes) * (kind == all_reduce ? 2 : 1) * (*ranks - 1) / *ranks;
    const double time_us =
        cells[4].empty() ? transfer_time_us(bus_bytes, positive_number(cells[5])) : positive_number(cells[4]);
    return Timing{
        team_of(*ranks), {.count = *bytes / (kind == all_reduce ? 1 : *ranks), .kind = kind}, time_us};
  }

 private:
  const NcclTeam& team_of(int ranks) {
    if (!teams_.contains(ranks)) {
      const Topology topology = make_preset(preset_, {.ranks = ranks});
      teams_[ranks] = NcclTeam::of_job(Tiers(topology, MemoryKind::gpu, fill_hosts(topology, ranks)));
    }
    return teams_[ranks];
  }

  std::string preset_;
  std::map<int, NcclTeam> teams_;
};

double ratio(const Timing& timing, const NcclFigures& figures) {
  return predict_nccl_us(timing.team, timing.call, figures) / timing.time_us;
}

struct Knob {
  double* value;
  double least;
  double most;
};

// Figures stay near where they start, so that one which the tables say little about keeps a sane value.
std::vector<Knob> knobs_of(NcclFigures& figures) {
  std::vector<Knob> knobs;
  const auto add_time = [&](double& value) { knobs.push_back({&value, value / 3, value * 3}); };
  const auto add_part = [&](double& value) { knobs.push_back({&value, value / 2, 1}); };
  for (double* const time : {&figures.launch_us, &figures.ampere_latency, &figures.blackwell_latency,
                             &figures.switch_fill_us, &figures.network_exchange_us})
    add_time(*time);
  for (double* const part : {&figures.few_ranks_loss, &figures.tree_efficiency, &figures.switch_efficiency,
                             &figures.blackwell_switch_efficiency, &figures.deep_switch_efficiency})
    add_part(*part);
  for (NcclProtocolFigures& protocol : figures.protocols) {
    add_time(protocol.hop_us);
    add_time(protocol.network_hop_us);
    add_part(protocol.efficiency);
    add_part(protocol.network_efficiency);
  }
  return knobs;
}

// Each protocol pays for more bandwidth with more latency.
bool keeps_protocols_in_order(const NcclFigures& figures) {
  using Protocol = NcclProtocolFigures;
  return std::ranges::all_of(
      std::array{&Protocol::hop_us, &Protocol::network_hop_us, &Protocol::efficiency,
                 &Protocol::network_efficiency},
      [&](const auto figure) { return std::ranges::is_sorted(figures.protocols, {}, figure); });
}

}  // namespace

Table read_table(const std::filesystem::path& file, std::string_view preset) {
  const std::string text = read_text_file(file);
  const std::vector<std::string_view> rows = split(text, "\r\n");
  if (rows.empty() || !trim(rows[0]).ends_with(kHeader))  // after a byte order mark, perhaps
    fail(kInvalid, "{} does not start with the line {}", file.string(), kHeader);
  Table table{file.stem()};
  RowReader reader(preset);
  for (const std::string_view row : std::span(rows).subspan(1)) {
    const std::string context = fmt::format("{}, at '{:.80}'", file.string(), row);
    if (const std::optional<Timing> timing = in_context(context, [&] { return reader.read(row); }))
      table.timings.push_back(*timing);
  }
  if (table.timings.empty()) fail(kInvalid, "{} holds no timings", file.string());
  return table;
}

std::vector<Table> read_tables(const std::filesystem::path& folder) {
  std::vector<Table> tables;
  for (const auto& [name, preset] : kPresetOfTable)
    tables.push_back(read_table(folder / (std::string(name) + ".csv"), preset));
  return tables;
}

double median_error(std::span<const Table> tables, const NcclFigures& figures) {
  std::vector<double> errors;
  for (const Table& table : tables) {
    for (const Timing& timing : table.timings) errors.push_back(std::abs(ratio(timing, figures) - 1));
  }
  std::ranges::sort(errors);
  return errors[errors.size() / 2];
}

// A search along each figure in turn, in ever smaller steps. Tables count alike, whatever their length, and
// absolute errors keep the published outliers from pulling the fit.
NcclFigures fit(std::span<const Table> tables, std::string_view left_out) {
  NcclFigures figures = kStart;
  const auto loss = [&] {
    double sum = 0;
    for (const Table& table : tables) {
      if (table.name == left_out) continue;
      for (const Timing& timing : table.timings)
        sum += std::abs(std::log(ratio(timing, figures))) / static_cast<double>(table.timings.size());
    }
    return sum;
  };
  const std::vector<Knob> knobs = knobs_of(figures);
  double best = loss();
  for (const double step : {1.2, 1.1, 1.05, 1.02, 1.01}) {
    for (bool improved = true; std::exchange(improved, false);) {
      for (const auto [value, least, most] : knobs) {
        for (const double factor : {step, 1 / step}) {
          const double before = std::exchange(*value, std::clamp(*value * factor, least, most));
          const double tried = loss();
          if (tried < best - 1e-4 && keeps_protocols_in_order(figures)) {
            best = tried;
            improved = true;
          } else {
            *value = before;
          }
        }
      }
    }
  }
  return figures;
}

}  // namespace weft::published
