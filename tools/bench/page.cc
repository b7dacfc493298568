#include "tools/bench/page.h"

#include <map>

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "tools/html/charts.h"
#include "topology/check/warnings.h"

namespace weft::bench {
namespace {

using checking::quantile;
using checking::rounded;
using html::Tone;

constexpr double kCloseEnough = 1.15;
constexpr size_t kMostSeries = 8;  // as many as there are colours

std::string variant_of(const Collective& call) {
  return reduces(call.kind) ? fmt::format("{} {}", name_of(call.type), name_of(call.op))
                            : std::string(name_of(call.type));
}

class BenchPage {
 public:
  BenchPage(const RunDescription& run, const std::vector<Row>& rows)
      : run_(run), rows_(rows), page_("weft bench", run.headline()) {}

  std::string write(const std::vector<PairRate>& pairs, const Topology& topology) && {
    page_.paragraph(run_.record.provenance.line());
    add_findings(topology);
    add_maps(pairs);
    add_curves();
    add_table();
    std::vector<html::Row> drivers;
    for (const auto& [component, version] : run_.record.drivers) drivers.push_back({component, version});
    page_.table("Drivers and firmware of rank 0's host", {"component", "version"}, drivers);
    page_.topology(topology);
    return page_.finish();
  }

 private:
  size_t bytes_of(const Row& row) const { return row.collective.whole_bytes(run_.ranks); }
  std::string label_of(const Row& row) const {
    return fmt::format("{} of {}", format_bytes(bytes_of(row)), variant_of(row.collective));
  }

  const Row& fastest_like(const Row& row) const {
    const Row* best = &row;
    for (const Row& other : rows_) {
      if (other.collective == row.collective && other.measurement.median_us < best->measurement.median_us)
        best = &other;
    }
    return *best;
  }

  void add_findings(const Topology& topology) {
    std::vector<html::Notice> notices;
    std::vector<html::Notice> doubts;
    std::vector<double> speedups;
    for (const Row& row : rows_) {
      if (row.measurement.wrong > 0) {
        notices.push_back(
            {Tone::fault, "wrong results",
             fmt::format("{} elements, from {} on {}", row.measurement.wrong, row.algorithm, label_of(row))});
      }
      if (!row.is_planned) continue;
      if (row.rival) speedups.push_back(row.rival->median_us / row.measurement.median_us);
      const Row& best = fastest_like(row);
      if (const double loss = row.measurement.median_us / best.measurement.median_us; loss > kCloseEnough) {
        doubts.push_back(
            {Tone::doubt, "worth tuning",
             fmt::format(
                 "for {}, the planner's {} took {:.2f} times as long as {}; weft tune records such choices",
                 label_of(row), row.algorithm, loss, best.algorithm)});
      }
    }
    if (!run_.checks_results) notices.push_back({Tone::doubt, "No result was checked.", ""});
    if (notices.empty()) notices.push_back({Tone::good, "Every result was right.", ""});
    if (!speedups.empty()) {
      const auto losses = std::ranges::count_if(speedups, [](double speedup) { return speedup < 1; });
      notices.push_back({losses == 0 ? Tone::good : Tone::doubt, "beside " + run_.rival,
                         fmt::format("Weft was {:.2f} to {:.2f} times as fast, in the median {:.2f}; NCCL "
                                     "was ahead in {} of {} cases",
                                     quantile(speedups, 0), quantile(speedups, 1), quantile(speedups, 0.5),
                                     losses, speedups.size())});
    }
    notices.insert(notices.end(), doubts.begin(), doubts.end());
    for (const Warning& warning : find_warnings(topology))
      notices.push_back({Tone::doubt, warning.kind, to_string(warning)});
    page_.heading("Findings");
    page_.notices(notices);
  }

  html::HeatMap map_pairs(const std::vector<PairRate>& pairs) const {
    std::map<PairRate::Kind, std::vector<double>> rates;
    for (const PairRate& pair : pairs) rates[pair.kind].push_back(pair.gbyte_per_s);
    std::map<PairRate::Kind, double> typical;
    for (const auto& [kind, list] : rates) typical[kind] = quantile(list, 0.5);
    html::HeatMap map{.title = fmt::format("Ranks exchange {}: GB/s each way, coloured against like pairs",
                                           format_bytes(kPairBytes)),
                      .steps = {checking::kHealthy, checking::kSlow, 0.4}};
    for (int rank = 0; rank < run_.ranks; ++rank) map.rows.push_back(std::to_string(rank));
    map.columns = map.rows;
    for (const auto& [rank, peer, kind, rate] : pairs) {
      for (const auto& [row, column] : {std::pair(rank, peer), std::pair(peer, rank)})
        map.cells.push_back({row, column, rate / typical[kind], rounded(rate),
                             fmt::format("ranks {} and {}: {} GB/s", row, column, rounded(rate))});
    }
    return fold(std::move(map));
  }

  // For the first type and operator.
  html::HeatMap map_algorithms() const {
    const std::string variant = variant_of(rows_.front().collective);
    html::HeatMap map{.title = fmt::format("Each algorithm's speed, in % of the fastest ({})", variant),
                      .steps = {1 / kCloseEnough, 0.67, 0.4}};
    const auto place_in = [](std::vector<std::string>& labels, const std::string& label) {
      if (std::ranges::count(labels, label) == 0) labels.push_back(label);
      return static_cast<int>(std::ranges::find(labels, label) - labels.begin());
    };
    for (const Row& row : rows_) {
      if (!run_.sweeps || variant_of(row.collective) != variant) continue;
      const double share = fastest_like(row).measurement.median_us / row.measurement.median_us;
      map.cells.push_back(
          {place_in(map.rows, row.algorithm), place_in(map.columns, format_bytes(bytes_of(row))), share,
           fmt::format("{:.0f}", 100 * share),
           fmt::format("{}, {}: {} us", row.algorithm, label_of(row), rounded(row.measurement.median_us))});
    }
    return map;
  }

  void add_maps(const std::vector<PairRate>& pairs) {
    if (pairs.empty() && !run_.sweeps) return;
    page_.heading(run_.sweeps ? "Pairs and algorithms" : "Pairs");
    page_.paragraph(
        "A pair is compared with pairs of its kind: inside a host, on one rail, or across rails. Each is "
        "measured only briefly, so to find a bad part, run weft check.");
    page_.figures({draw(map_pairs(pairs)), draw(map_algorithms())});
  }

  // One type and operator has a line for each algorithm; several have one each, for the planner's choice.
  void add_curves() {
    const bool is_one_variant = variant_of(rows_.front().collective) == variant_of(rows_.back().collective);
    std::vector<html::Series> times;
    std::vector<html::Series> rates;
    const auto plot = [&](const std::string& name, const Row& row, double time_us, bool is_dashed = false) {
      const size_t place = std::ranges::find(times, name, &html::Series::name) - times.begin();
      const auto bytes = static_cast<double>(bytes_of(row));
      if (place == times.size()) rates.push_back(times.emplace_back(html::Series{name, {}, is_dashed}));
      times[place].points.push_back({bytes, time_us});
      rates[place].points.push_back({bytes, bus_bandwidth(row.collective, run_.ranks, time_us)});
    };
    for (const Row& row : rows_) {
      if (!row.is_planned) continue;
      const std::string variant = variant_of(row.collective);
      plot(is_one_variant ? "Weft, as planned" : variant, row, row.measurement.median_us);
      if (is_one_variant && row.predicted_us) plot("predicted", row, *row.predicted_us, true);
      if (row.rival) plot(is_one_variant ? run_.rival : variant + ", NCCL", row, row.rival->median_us);
    }
    std::vector<html::Markup> charts;
    const auto chart = [&] {
      for (size_t first = 0; first < times.size(); first += kMostSeries) {
        const auto part = [&](const std::vector<html::Series>& all) {
          return std::vector(all.begin() + first, all.begin() + std::min(first + kMostSeries, all.size()));
        };
        charts.push_back(line_chart("Time, µs", part(times), true));
        charts.push_back(line_chart("Bus bandwidth, GB/s", part(rates), false));
      }
      times = rates = {};
    };
    chart();
    for (const Row& row : rows_) {
      if (run_.sweeps)
        plot(is_one_variant ? row.algorithm : row.algorithm + ", " + variant_of(row.collective), row,
             row.measurement.median_us);
    }
    chart();
    page_.heading("Sizes");
    page_.figures(charts);
  }

  void add_table() {
    html::Row header{"size",    "type",          "algorithm", "time, µs",
                     "p99, µs", "predicted, µs", "bus GB/s",  "wrong"};
    if (!run_.rival.empty()) header.insert(header.end(), {"NCCL, µs", "speedup"});
    std::vector<html::Row> lines;
    for (const Row& row : rows_) {
      const double median_us = row.measurement.median_us;
      html::Row& line = lines.emplace_back(
          html::Row{format_bytes(bytes_of(row)), variant_of(row.collective),
                    row.algorithm + (run_.sweeps && row.is_planned ? " (planned)" : ""), rounded(median_us),
                    rounded(row.measurement.p99_us), row.predicted_us ? rounded(*row.predicted_us) : "N/A",
                    rounded(bus_bandwidth(row.collective, run_.ranks, median_us)),
                    run_.checks_results ? std::to_string(row.measurement.wrong) : "N/A"});
      if (row.rival)
        line.insert(line.end(), {rounded(row.rival->median_us), rounded(row.rival->median_us / median_us)});
    }
    page_.table("All measurements", header, lines);
  }

  const RunDescription& run_;
  const std::vector<Row>& rows_;
  html::Page page_;
};

}  // namespace

std::string to_html(const RunDescription& run, const std::vector<Row>& rows,
                    const std::vector<PairRate>& pairs, const Topology& topology) {
  return BenchPage(run, rows).write(pairs, topology);
}

}  // namespace weft::bench
