#include <array>

#include "support/text.h"
#include "tools/check/judge/health.h"
#include "tools/check/judge/judge.h"
#include "tools/check/report/report.h"

namespace weft::checking {
namespace {

std::string or_dash(std::optional<double> value) { return value ? rounded(*value) : "-"; }

}  // namespace

std::vector<EndSummary> summarise_ends(const Report& report) {
  constexpr double kMedian = 0.51;  // of two paths, the better: the other may lead to a bad host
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
          {rail, host, {quantile(lists[0], kMedian), quantile(lists[1], kMedian)}, quantile(lists[2], 0.5)});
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
                          latencies.empty() ? "-" : rounded(quantile(latencies, 0.5))});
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
  std::map<std::string, std::vector<std::pair<uint64_t, std::string>>> by_name;
  for (const auto& [host, health] : report.measured.health) {
    for (const CounterRise& counter : health.counters) {
      if (counter.rise > 0)
        by_name[counter.name].emplace_back(counter.rise,
                                           report.layout.hosts[host].name + " " + counter.device);
    }
  }
  Table table{"Counters that rose", {"counter", "devices", "largest rise", "on"}};
  for (const auto& [name, list] : by_name) {
    const auto [rise, device] = std::ranges::max(list);
    table.rows.push_back({name, std::to_string(list.size()), std::to_string(rise), device});
  }
  return table;
}

Table gpu_table(const Report& report) {
  std::map<std::string, std::vector<std::pair<unsigned, std::string>>> by_name;
  for (const auto& [host, health] : report.measured.health) {
    for (const GpuHealth& gpu : health.gpus) {
      const std::string where = report.layout.hosts[host].name + " " + gpu.name;
      if (gpu.celsius) by_name["temperature, C"].emplace_back(*gpu.celsius, where);
      if (gpu.rows) by_name["remapped rows"].emplace_back(gpu.rows->corrected + gpu.rows->uncorrected, where);
      for (const std::string& reason : throttle_reasons(gpu))
        by_name["throttled by " + reason].emplace_back(0, where);
    }
  }
  Table table{"GPU health", {"reading", "GPUs", "highest", "on"}};
  for (const auto& [name, list] : by_name) {
    const auto [value, where] = std::ranges::max(list);
    table.rows.push_back({name, std::to_string(list.size()),
                          name.starts_with("throttled") ? "-" : std::to_string(value), where});
  }
  return table;
}

Table version_table(const Report& report) {
  Table table{"Drivers and firmware", {"component", "version", "hosts"}};
  for (const auto& [component, versions] : tabulate_versions(report.layout, report.measured)) {
    for (const auto& [version, hosts] : versions)
      table.rows.push_back({component, version, host_names(report.layout, hosts)});
  }
  return table;
}

std::string when(const Report& report, const Finding& finding) {
  if (report.passes == 1) return utc_time(finding.first_seen);
  return fmt::format("{}{}, in {} of {} passes", utc_time(finding.first_seen),
                     finding.passes > 1 ? " to " + utc_time(finding.last_seen) : "", finding.passes,
                     report.passes);
}

std::string all_clear(const Report& report) {
  if (!report.is_complete) return "No fault found so far, but the check did not run to its end.";
  if (std::ranges::any_of(report.verdict.doubts, &Doubt::is_stated))
    return "No fault found, but it is not shown that the expectation is met.";
  return "No fault found.";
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
      "{}; {}{} in {:.1f} s{}{}", join(parts, ", "),
      rails == 0                ? ""
      : report.measured.sampled ? "a sample of the pairs; "
                                : "all pairs; ",
      report.passes > 1 ? fmt::format("{} passes", report.passes) : count_of(report.measured.rounds, "round"),
      report.seconds,
      report.standards.is_stated()
          ? fmt::format("; held to {:g}% of what was stated", 100 * (1 - report.standards.tolerance))
          : "",
      report.is_complete ? "" : "; not finished");
}

}  // namespace weft::checking
