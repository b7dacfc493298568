#include <array>

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "tools/check/report/report.h"

namespace weft::checking {
namespace {

std::string or_dash(std::optional<double> value) { return value ? rounded(*value) : "-"; }

}  // namespace

std::vector<EndSummary> summarise_ends(const Report& report) {
  std::vector<EndSummary> ends;
  for (int rail = 0; rail < report.layout.rail_count(); ++rail) {
    std::map<int, std::array<std::vector<double>, 3>> samples;
    for (const auto& [path, reading] : report.measured.rails[rail].pairs) {
      samples[path.from][0].push_back(reading.gbit_per_s);
      samples[path.to][1].push_back(reading.gbit_per_s);
      if (reading.error.empty()) samples[path.to][2].push_back(reading.latency_us);
    }
    for (const auto& [host, lists] : samples)
      ends.push_back(
          {rail, host, {quantile(lists[0], 0.5), quantile(lists[1], 0.5)}, quantile(lists[2], 0.5)});
  }
  return ends;
}

Table rail_table(const Report& report) {
  Table table{"Between hosts, in Gbit/s",
              {"rail", "paths", "slowest", "median", "fastest", "port", "bisection", "all-to-all, a host",
               "latency, us"}};
  for (int rail = 0; rail < report.layout.rail_count(); ++rail) {
    const RailResults& results = report.measured.rails[rail];
    std::vector<double> rates;
    std::vector<double> latencies;
    for (const auto& [path, reading] : results.pairs) {
      rates.push_back(reading.gbit_per_s);
      if (reading.error.empty()) latencies.push_back(reading.latency_us);
    }
    if (rates.empty()) continue;
    table.rows.push_back({report.layout.rails[rail].name, std::to_string(rates.size()),
                          rounded(quantile(rates, 0)), rounded(quantile(rates, 0.5)),
                          rounded(quantile(rates, 1)), or_dash(report.layout.rails[rail].port_gbit_per_s),
                          or_dash(results.bisection_gbit_per_s), or_dash(results.all_to_all_gbit_per_s),
                          rounded(quantile(latencies, 0.5))});
  }
  return table;
}

Table figure_table(const Report& report) {
  std::map<Probe, std::vector<double>> values;
  for (const Figure& figure : report.measured.figures) values[figure.probe].push_back(figure.value);
  Table table{"Inside the hosts", {"test", "measured", "lowest", "median", "highest", "unit"}};
  for (const auto& [probe, list] : values) {
    table.rows.push_back({std::string(figure_name(probe)), std::to_string(list.size()),
                          rounded(quantile(list, 0)), rounded(quantile(list, 0.5)),
                          rounded(quantile(list, 1)), std::string(figure_unit(probe))});
  }
  return table;
}

Table counter_table(const Report& report) {
  std::map<std::string, std::vector<const CounterRise*>> by_name;
  for (const CounterRise& counter : report.measured.counters) by_name[counter.name].push_back(&counter);
  Table table{"Counters that rose", {"counter", "devices", "largest rise", "on"}};
  for (const auto& [name, list] : by_name) {
    const CounterRise& most = *std::ranges::max(list, {}, &CounterRise::rise);
    table.rows.push_back({name, std::to_string(list.size()), std::to_string(most.rise),
                          fmt::format("{} {}", report.layout.hosts[most.host].name, most.device)});
  }
  return table;
}

std::string headline(const Report& report) {
  size_t ranks = 0;
  size_t gpus = 0;
  for (const HostSlot& host : report.layout.hosts) {
    ranks += host.ranks.size();
    gpus += host.gpus.size();
  }
  const size_t rails = std::ranges::count(report.layout.rails, false, &Rail::from_gpu);
  std::vector<std::string> parts{count_of(report.layout.hosts.size(), "host"), count_of(ranks, "rank")};
  if (gpus > 0) parts.push_back(count_of(gpus, "GPU"));
  if (rails > 0) parts.push_back(count_of(rails, "rail"));
  return fmt::format(
      "{}; {}{} in {:.1f} s", join(parts, ", "),
      rails == 0                ? ""
      : report.measured.sampled ? "a sample of the pairs; "
                                : "all pairs; ",
      report.passes > 1 ? fmt::format("{} passes", report.passes) : count_of(report.measured.rounds, "round"),
      report.seconds);
}

}  // namespace weft::checking
