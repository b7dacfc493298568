#include "benchmarks/plan_published.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <ranges>
#include <utility>

#include "collectives/cost/constants.h"
#include "support/text.h"
#include "topology/catalogue/presets.h"

namespace weft::published {
namespace {

struct Source {
  const char* file;
  const char* preset;
  const char* machine = "";
  bool is_presets_kind = true;
};

constexpr Source kSources[] = {
    {"a100_1node", "dgx-a100"},
    {"a100_2nodes_sophia", "dgx-a100"},
    {"h100_1node", "dgx-h100"},
    {"h100_ib400_2and4nodes", "dgx-h100"},
    {"b200_1node", "dgx-b200"},
    {"gb200_1tray", "gb200-nvl72"},
    {"gb200_nvl72_1_2_20racks", "gb200-nvl72"},
    {"gb300_nvl4to64_peak", "gb300-nvl72"},
    {"short_calls_between_hosts", "dgx-h200", "H200 with one RDMA NIC"},
    {"short_calls_between_hosts", "dgx-h100", "H100 with EFA", false},
    {"short_calls_between_hosts", "dgx-b200", "DGX Spark with RoCE", false},
};

// The protocols' hops are near those of NCCL's own tuning model.
constexpr NcclFigures kStart{
    .protocols = {{{5, 0.7, 5, 0.3, 0.125}, {10, 1.9, 8.5, 0.7, 0.8}, {15, 3.4, 14, 0.8, 0.95}}},
    .ampere_latency = 1.5,
    .blackwell_latency = 1.5,
    .lone_rank_latency = 2,
    .chunk_latency = 0.25,
    .few_ranks_loss = 0.5,
    .tree_efficiency = 0.6,
    .deep_tree_gbyte_per_s = 75,
    .switch_fill_us = 5,
    .switch_efficiency = 0.6,
    .blackwell_switch_efficiency = 0.87,
    .deep_switch_gbyte_per_s = 200,
    .long_send_us = 5,
};

constexpr ErrorCode kInvalid = ErrorCode::invalid_argument;
constexpr std::string_view kHeader = "collective,ranks,nodes,bytes,time_us,busbw_GBps";
constexpr std::string_view kMachineColumn = ",machine";

double positive_number(std::string_view cell) {
  double value = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (error != std::errc() || end != cell.data() + cell.size() || !std::isfinite(value) || value <= 0)
    fail(kInvalid, "'{}' is not a positive number", cell);
  return value;
}

class RowReader {
 public:
  RowReader(std::string_view preset, std::string_view machine) : preset_(preset), machine_(machine) {}

  // Empty for other machines, and for point-to-point tests, which the planner does not predict.
  std::optional<Timing> read(std::string_view row) {
    using enum CollectiveKind;
    static const std::map<std::string_view, CollectiveKind> kinds{{"all_reduce", all_reduce},
                                                                  {"all_gather", all_gather},
                                                                  {"reduce_scatter", reduce_scatter},
                                                                  {"alltoall", all_to_all}};
    std::vector<std::string_view> cells;
    for (const auto cell : std::views::split(row, ',')) cells.push_back(trim({cell.begin(), cell.end()}));
    const size_t columns = machine_.empty() ? 6 : 7;
    if (cells.size() != columns) fail(kInvalid, "a row needs {} cells", columns);
    if (cells[0] == "sendrecv" || (!machine_.empty() && cells.back() != machine_)) return std::nullopt;
    if (!kinds.contains(cells[0])) fail(kInvalid, "'{}' is not a collective of nccl-tests", cells[0]);
    const CollectiveKind kind = kinds.at(cells[0]);
    const std::optional<int> ranks = to_integer(cells[1]);
    const std::optional<size_t> bytes = to_integer<size_t>(cells[3]);
    if (!ranks || *ranks < 2 || !bytes) fail(kInvalid, "a row needs 2 or more ranks, and whole bytes");
    const std::optional<int> hosts = to_integer(cells[2]);
    if (!cells[2].empty() && (!hosts || *hosts < 1 || *hosts > *ranks))
      fail(kInvalid, "'{}' is not a number of nodes for {} ranks", cells[2], *ranks);

    const double bus_bytes =
        static_cast<double>(*bytes) * (kind == all_reduce ? 2 : 1) * (*ranks - 1) / *ranks;
    const double time_us =
        cells[4].empty() ? transfer_time_us(bus_bytes, positive_number(cells[5])) : positive_number(cells[4]);
    return Timing{
        team_of(*ranks, hosts), {.count = *bytes / (kind == all_reduce ? 1 : *ranks), .kind = kind}, time_us};
  }

 private:
  // Without a number of hosts, the ranks fill them.
  const NcclTeam& team_of(int ranks, std::optional<int> hosts) {
    const auto [entry, is_new] = teams_.try_emplace({ranks, hosts});
    if (is_new) {
      const Topology topology = make_preset(preset_, {.hosts = hosts, .ranks = ranks});
      std::optional<int> each;
      if (hosts) each = static_cast<int>(divide_up(ranks, *hosts));
      entry->second = NcclTeam::of_job(Tiers(topology, MemoryKind::gpu, fill_hosts(topology, ranks, each)));
    }
    return entry->second;
  }

  std::string preset_;
  std::string machine_;
  std::map<std::pair<int, std::optional<int>>, NcclTeam> teams_;
};

// Tables count alike, whatever their length, unless they are too short to be sure of.
constexpr size_t kFullTable = 16;

// The logarithmic error, rounded near zero so that the search does not stick, and flattened far from it so
// that the published outliers do not pull the fit.
double usual_loss(double error) {
  constexpr double kRounded = 0.03;
  constexpr double kFlattened = 0.2;
  const double distance = std::log1p(error);
  return kFlattened * std::log1p(std::sqrt(distance * distance + kRounded * kRounded) / kFlattened);
}

// A single bad prediction can pick the wrong plan, so a large error also counts whatever its table's length.
// The limit keeps the outliers from pulling here too.
double tail_loss(double error) {
  const double excess = std::clamp(std::abs(error) - 0.35, 0.0, 0.08);
  return 4 * excess * excess;
}

struct Knob {
  double* value;
  double start;
  double most;

  // It keeps a figure that the tables say little about near its start.
  double loss() const { return 0.02 * std::pow(std::log(*value / start), 2); }
};

std::vector<Knob> knobs_of(NcclFigures& figures) {
  std::vector<Knob> knobs;
  const auto add = [&](double most, auto&... values) { (knobs.push_back({&values, values, most}), ...); };
  constexpr double kAny = std::numeric_limits<double>::max();
  for (NcclProtocolFigures& protocol : figures.protocols) {
    add(kAny, protocol.start_us, protocol.hop_us, protocol.network_hop_us);
    add(1, protocol.efficiency, protocol.network_efficiency);
  }
  add(kAny, figures.ampere_latency, figures.blackwell_latency, figures.lone_rank_latency,
      figures.chunk_latency, figures.deep_tree_gbyte_per_s, figures.switch_fill_us,
      figures.deep_switch_gbyte_per_s, figures.long_send_us);
  add(1, figures.few_ranks_loss, figures.tree_efficiency, figures.switch_efficiency,
      figures.blackwell_switch_efficiency);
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

double loss_of(std::span<const Table> tables, std::string_view left_out, const NcclFigures& figures) {
  double sum = 0;
  for (const Table& table : tables) {
    if (table.name == left_out) continue;
    const auto length = static_cast<double>(std::max(table.timings.size(), kFullTable));
    for (const Timing& timing : table.timings) {
      const double error = error_of(timing, figures);
      sum += usual_loss(error) / length + (table.is_presets_kind ? tail_loss(error) : 0);
    }
  }
  return sum;
}

struct Fit {
  NcclFigures figures = kStart;
  double loss = 0;
};

// Along each figure in turn, by ever smaller factors.
Fit search(std::span<const Table> tables, std::string_view left_out, double first_step) {
  Fit fit;
  const std::vector<Knob> knobs = knobs_of(fit.figures);
  const auto loss = [&] {
    double sum = loss_of(tables, left_out, fit.figures);
    for (const Knob& knob : knobs) sum += knob.loss();
    return sum;
  };
  fit.loss = loss();
  for (double step = first_step; step > 1.004;) {
    const double last = fit.loss;
    for (const Knob& knob : knobs) {
      for (const double factor : {step, 1 / step}) {
        const double before = std::exchange(*knob.value, std::min(*knob.value * factor, knob.most));
        if (const double tried = loss(); tried < fit.loss && keeps_protocols_in_order(fit.figures)) {
          fit.loss = tried;
          break;
        }
        *knob.value = before;
      }
    }
    if (fit.loss > last - 1e-4) step = std::sqrt(step);
  }
  return fit;
}

}  // namespace

Table read_table(const std::filesystem::path& file, std::string_view preset, std::string_view machine) {
  const std::string text = read_text_file(file);
  const std::vector<std::string_view> rows = split(text, "\r\n");
  const std::string header = fmt::format("{}{}", kHeader, machine.empty() ? "" : kMachineColumn);
  if (rows.empty() || !trim(rows[0]).ends_with(header))  // after a byte order mark, perhaps
    fail(kInvalid, "{} does not start with the line {}", file.string(), header);
  Table table{machine.empty() ? file.stem().string() : std::string(machine)};
  RowReader reader(preset, machine);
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
  for (const Source& source : kSources) {
    tables.push_back(read_table(folder / (std::string(source.file) + ".csv"), source.preset, source.machine));
    tables.back().is_presets_kind = source.is_presets_kind;
  }
  return tables;
}

double error_of(const Timing& timing, const NcclFigures& figures) {
  return predict_nccl_us(timing.team, timing.call, figures) / timing.time_us - 1;
}

void Errors::add(const Table& table, const NcclFigures& figures) {
  for (const Timing& timing : table.timings) sorted_.push_back(std::abs(error_of(timing, figures)));
  std::ranges::sort(sorted_);
}

// The fastest of several curves has local minima, which searches with other steps fall into or pass.
NcclFigures fit(std::span<const Table> tables, std::string_view left_out) {
  std::vector<Fit> fits;
  for (const double step : {1.01, 1.02, 1.03, 1.05, 1.1, 1.2}) fits.push_back(search(tables, left_out, step));
  return std::ranges::min(fits, {}, &Fit::loss).figures;
}

}  // namespace weft::published
