#include "tools/html/page.h"

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "tools/check/report/report.h"
#include "tools/html/charts.h"
#include "topology/host_list.h"

namespace weft::checking {
namespace {

using html::Tone;

constexpr size_t kMostSeparateMaps = 2;
constexpr size_t kSlowestEndsShown = 10;

std::vector<html::Notice> notices_of(const Report& report) {
  std::vector<html::Notice> notices;
  notices.reserve(report.verdict.findings.size() + report.verdict.doubts.size() + report.warnings.size() + 1);
  for (const Finding& finding : report.verdict.findings)
    notices.push_back({Tone::fault, finding.kind, finding.message, when(report, finding)});
  const bool is_open = !report.is_complete || std::ranges::any_of(report.verdict.doubts, &Doubt::is_stated);
  if (notices.empty()) notices.push_back({is_open ? Tone::doubt : Tone::good, all_clear(report), ""});
  for (const Doubt& doubt : report.verdict.doubts)
    notices.push_back({Tone::doubt, "too weak to call", doubt.message});
  for (const Warning& warning : report.warnings)
    notices.push_back({Tone::doubt, warning.kind, to_string(warning)});
  return notices;
}

html::HeatMap map_of(const Report& report, const Expectations& expectations, const std::vector<int>& rails,
                     std::string title) {
  const Layout& layout = report.layout;
  html::HeatMap map{.title = std::move(title), .steps = {kHealthy, kSlow, 0.4}};
  for (const HostSlot& host : layout.hosts) map.rows.push_back(host.name);
  map.columns = map.rows;
  for (const int rail : rails) {
    for (const auto& [path, reading] : report.measured.rails[rail].pairs) {
      const bool is_lost = expectations.is_lost(path.from) || expectations.is_lost(path.to);
      const bool is_dead = is_lost || !reading.error.empty();
      const Expected expected = expectations.of(Metric::bandwidth, rail, path);
      // The colours change where the verdict does.
      if (expected.slow > map.steps[1]) map.steps = {(1 + expected.slow) / 2, expected.slow, 0.4};
      const std::string rate = is_dead ? "" : rounded(reading.gbit_per_s);
      map.cells.push_back(
          {path.from, path.to, is_dead ? 0 : reading.gbit_per_s / expected.value, rate,
           fmt::format("{} to {} on {}: {}", map.rows[path.from], map.rows[path.to], layout.rails[rail].name,
                       is_lost   ? "a host was lost"
                       : is_dead ? reading.error
                                 : fmt::format("{} Gbit/s, {} us", rate, rounded(reading.latency_us))),
           expectations.is_cpu_bound(Metric::bandwidth, rail, path)});
    }
  }
  return fold(std::move(map));
}

// Where there are many rails, those with no slow path share one map.
void add_maps(const Report& report, html::Page& page) {
  const Expectations expectations(report.layout, report.measured, report.standards);
  std::vector<html::Markup> maps;
  for (const bool from_gpu : {false, true}) {
    const size_t count = std::ranges::count(report.layout.rails, from_gpu, &Rail::from_gpu);
    std::vector<int> sound;
    for (int rail = 0; rail < report.layout.rail_count(); ++rail) {
      if (report.layout.rails[rail].from_gpu != from_gpu) continue;
      const html::HeatMap map = map_of(report, expectations, {rail}, report.layout.rails[rail].name);
      const bool is_slow =
          std::ranges::any_of(map.cells, [&](const auto& cell) { return cell.share < map.steps[1]; });
      is_slow || count <= kMostSeparateMaps ? maps.push_back(draw(map)) : sound.push_back(rail);
    }
    std::vector<std::string> names;
    names.reserve(sound.size());
    for (const int rail : sound) names.push_back(report.layout.rails[rail].name);
    const std::string title = (names.size() > 1 ? "The slowest of " : "") + brief_host_list(names);
    maps.push_back(draw(map_of(report, expectations, sound, title)));
  }
  page.heading("Pairs of hosts");
  page.paragraph(
      "Rows send and columns receive. Figures are Gbit/s, and colours the share of what the path should "
      "carry; grey was not measured. Point at a cell for its path.");
  page.figures(maps);
}

void add_table(const Table& table, html::Page& page) { page.table(table.caption, table.header, table.rows); }

void add_ends(const Report& report, html::Page& page) {
  std::vector<EndSummary> ends = summarise_ends(report);
  std::ranges::stable_sort(
      ends, {}, [](const EndSummary& end) { return std::min(end.gbit_per_s.send, end.gbit_per_s.receive); });
  for (const bool from_gpu : {false, true}) {
    Table table{fmt::format("The slowest {}, by their median paths", from_gpu ? "GPUs" : "NICs"),
                {"host", "device", "sends, Gbit/s", "receives, Gbit/s", "latency, us"}};
    for (const EndSummary& end : ends) {
      const Rail& rail = report.layout.rails[end.rail];
      if (rail.from_gpu != from_gpu || table.rows.size() == kSlowestEndsShown) continue;
      table.rows.push_back({report.layout.hosts[end.host].name, rail.ends[end.host].device,
                            rounded(end.gbit_per_s.send), rounded(end.gbit_per_s.receive),
                            end.latency_us > 0 ? rounded(end.latency_us) : "-"});
    }
    add_table(table, page);
  }
}

void add_curves(const Report& report, html::Page& page) {
  std::vector<html::Series> times;
  std::vector<html::Series> rates;
  for (int rail = 0; rail < report.layout.rail_count(); ++rail) {
    if (report.measured.rails[rail].curve.empty()) continue;
    times.push_back({report.layout.rails[rail].name});
    rates.push_back(times.back());
    for (const auto& [bytes, time_us] : report.measured.rails[rail].curve) {
      const auto size = static_cast<double>(bytes);
      times.back().points.push_back({size, time_us});
      rates.back().points.push_back({size, 8 * size / time_us / 1e3});
    }
  }
  if (times.empty()) return;
  page.heading("Message sizes");
  page.paragraph("Half of the fastest round trip, on each rail's median pair, with one stream.");
  page.figures({line_chart("Latency, µs", times, true), line_chart("Bandwidth, Gbit/s", rates, false)});
}

}  // namespace

std::string to_html(const Report& report) {
  html::Page page("weft check", headline(report));
  page.paragraph(report.provenance.line());
  page.heading("Findings");
  page.notices(notices_of(report));
  if (const Table rails = rail_table(report); !rails.rows.empty()) {
    add_maps(report, page);
    add_table(rails, page);
    add_ends(report, page);
    add_curves(report, page);
  }
  page.heading("Hosts");
  add_table(figure_table(report), page);
  add_table(gpu_table(report), page);
  add_table(counter_table(report), page);
  add_table(version_table(report), page);
  if (report.topology) page.topology(*report.topology);
  for (const std::string& note : report.notes) page.paragraph("Note: " + note);
  return page.finish();
}

}  // namespace weft::checking
