#include <nlohmann/json.hpp>

#include "support/text.h"
#include "tools/check/judge/health.h"
#include "tools/check/judge/judge.h"
#include "tools/check/report/report.h"

namespace weft::checking {
namespace {

using Json = nlohmann::ordered_json;

Json number(std::optional<double> value) {
  return value && std::isfinite(*value) ? Json(std::round(*value * 1e4) / 1e4) : Json();
}
Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class Range, class Convert>
Json list_of(const Range& range, Convert convert) {
  Json list = Json::array();
  for (const auto& item : range) list.push_back(convert(item));
  return list;
}

Json rail_json(const Report& report, const Expectations& expectations, int index) {
  const Rail& rail = report.layout.rails[index];
  const RailResults& results = report.measured.rails[index];
  const auto path_json = [&](const auto& entry) -> Json {
    const auto& [path, reading] = entry;
    return {{"from", report.layout.hosts[path.from].name},
            {"to", report.layout.hosts[path.to].name},
            {"gbit_per_s", number(reading.gbit_per_s)},
            {"expected_gbit_per_s", number(expectations.of(Metric::bandwidth, index, path).value)},
            {"latency_us", reading.error.empty() ? number(reading.latency_us) : Json()},
            {"cpu_bound", expectations.is_cpu_bound(Metric::bandwidth, index, path)},
            {"retests", reading.retests},
            {"wrong_bytes", reading.wrong_bytes},
            {"error", text_or_null(reading.error)}};
  };
  const auto point_json = [](const CurvePoint& point) -> Json {
    return {{"bytes", point.bytes}, {"time_us", number(point.time_us)}};
  };
  return {{"name", rail.name},
          {"memory", rail.from_gpu ? "cuda" : "host"},
          {"port_gbit_per_s", number(rail.port_gbit_per_s)},
          {"bisection_gbit_per_s", number(results.bisection_gbit_per_s)},
          {"all_to_all_gbit_per_s", number(results.all_to_all_gbit_per_s)},
          {"curve", list_of(results.curve, point_json)},
          {"paths", list_of(results.pairs, path_json)}};
}

// A member of the outermost object, or an item of one of its lists, has a line.
std::string dump(const Json& document) {
  const auto flat = [](const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::vector<std::string> members;
  for (const auto& [key, value] : document.items()) {
    std::vector<std::string> items;
    if (value.is_array()) std::ranges::transform(value, std::back_inserter(items), flat);
    members.push_back(fmt::format(
        "  \"{}\": {}", key, items.empty() ? flat(value) : "[\n    " + join(items, ",\n    ") + "\n  ]"));
  }
  return "{\n" + join(members, ",\n") + "\n}\n";
}

Json gpu_json(const GpuHealth& gpu) {
  Json json{{"name", gpu.name},
            {"bus_id", text_or_null(gpu.bus_id)},
            {"celsius", number(gpu.celsius)},
            {"max_celsius", number(gpu.max_celsius)},
            {"throttled", throttle_reasons(gpu)},
            {"remapped_rows", Json()}};
  if (gpu.rows) {
    json["remapped_rows"] = {{"corrected", gpu.rows->corrected},
                             {"uncorrected", gpu.rows->uncorrected},
                             {"pending", gpu.rows->is_pending != 0},
                             {"failed", gpu.rows->has_failed != 0}};
  }
  return json;
}

Json host_json(const Report& report, int host) {
  const HostSlot& slot = report.layout.hosts[host];
  Json json{{"name", slot.name}, {"ranks", slot.ranks}, {"nics", Json::array()}, {"gpus", Json::array()}};
  for (const NicSlot& nic : slot.nics) {
    if (nic.is_rail && nic.is_up)
      json["nics"].push_back({{"name", nic.name}, {"port_gbit_per_s", number(nic.port_gbit_per_s)}});
  }
  for (const GpuSlot& gpu : slot.gpus) json["gpus"].push_back({{"name", gpu.name}, {"bus_id", gpu.bus_id}});
  const HostHealth& health = report.measured.health_of(host);
  json["drivers"] = health.versions;
  if (!slot.nccl_version.empty()) json["drivers"]["NCCL"] = slot.nccl_version;
  json["gpu_health"] = list_of(health.gpus, gpu_json);
  return json;
}

}  // namespace

std::string to_json(const Report& report) {
  const Layout& layout = report.layout;
  const Expectations expectations(layout, report.measured, report.standards);
  const auto name_of = [&](int host) { return layout.hosts[host].name; };
  const auto finding_json = [&](const Finding& finding) -> Json {
    return {{"kind", finding.kind},
            {"ranks", finding.ranks},
            {"hosts", finding.hosts.empty() ? Json(finding.absent_hosts) : list_of(finding.hosts, name_of)},
            {"device", text_or_null(finding.device)},
            {"direction", text_or_null(finding.direction)},
            {"measured", number(finding.measured)},
            {"expected", number(finding.expected)},
            {"unit", text_or_null(finding.unit)},
            {"message", finding.message},
            {"first_seen", utc_time(finding.first_seen)},
            {"last_seen", utc_time(finding.last_seen)},
            {"passes", finding.passes}};
  };
  const auto warning_json = [](const Warning& warning) -> Json {
    return {{"kind", warning.kind},
            {"hosts", warning.hosts},
            {"device", text_or_null(warning.device)},
            {"message", warning.message}};
  };
  const auto end_json = [&](const EndSummary& end) -> Json {
    return {{"host", name_of(end.host)},
            {"device", layout.rails[end.rail].ends[end.host].device},
            {"send_gbit_per_s", number(end.gbit_per_s.send)},
            {"receive_gbit_per_s", number(end.gbit_per_s.receive)},
            {"latency_us", number(end.latency_us)}};
  };
  const auto figure_json = [&](const Figure& figure) -> Json {
    return {{"test", figure_name(figure.probe)},
            {"host", figure.host ? Json(name_of(*figure.host)) : Json()},
            {"device", figure.device},
            {"value", number(figure.value)},
            {"unit", figure_unit(figure.probe)},
            {"wrong_bytes", figure.wrong_bytes},
            {"error", text_or_null(figure.error)}};
  };
  Json hosts = Json::array();
  for (int host = 0; host < layout.host_count(); ++host) hosts.push_back(host_json(report, host));
  Json counters = Json::array();
  for (const auto& [host, health] : report.measured.health) {
    for (const CounterRise& counter : health.counters) {
      if (counter.rise > 0)
        counters.push_back({{"host", name_of(host)},
                            {"device", counter.device},
                            {"name", counter.name},
                            {"rise", counter.rise}});
    }
  }
  const std::vector<Doubt>& doubts = report.verdict.doubts;
  Json rails = Json::array();
  for (int rail = 0; rail < layout.rail_count(); ++rail)
    rails.push_back(rail_json(report, expectations, rail));
  return dump({{"format", kSavedFormat},
               {"version", kSavedVersion},
               {"date", utc_time(report.provenance.date)},
               {"weft_version", report.provenance.version},
               {"command", report.provenance.command},
               {"tolerance_percent",
                report.standards.is_stated() ? number(100 * report.standards.tolerance) : Json()},
               {"complete", report.is_complete},
               {"findings", list_of(report.verdict.findings, finding_json)},
               {"doubts", list_of(doubts, std::mem_fn(&Doubt::message))},
               {"expectation_in_doubt", std::ranges::any_of(doubts, &Doubt::is_stated)},
               {"warnings", list_of(report.warnings, warning_json)},
               {"notes", report.notes},
               {"seconds", number(report.seconds)},
               {"passes", report.passes},
               {"rounds", report.measured.rounds},
               {"sampled", report.measured.sampled},
               {"hosts", hosts},
               {"ends", list_of(summarise_ends(report), end_json)},
               {"figures", list_of(report.measured.figures, figure_json)},
               {"counters", counters},
               {"rails", rails}});
}

}  // namespace weft::checking
