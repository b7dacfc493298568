#include <nlohmann/json.hpp>

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "tools/check/report/report.h"

namespace weft::checking {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "weft-check";
constexpr int kVersion = 1;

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

void read_rates(const Json& saved, Standards& standards) {
  if (!saved.is_object() || saved.value("format", "") != kFormat)
    fail(ErrorCode::invalid_argument, "it is not a run saved by `weft check --save`");
  const Json& version = saved.at("version");
  if (!version.is_number())
    fail(ErrorCode::invalid_argument, "its version, {}, is not a number", version.dump());
  if (version != kVersion)
    fail(ErrorCode::invalid_argument, "it has version {}, and this Weft reads {}", version.dump(), kVersion);
  for (const Json& end : saved.at("ends")) {
    standards.saved_ends[{end.at("host"), end.at("device")}] = {end.at("send_gbit_per_s"),
                                                                end.at("receive_gbit_per_s")};
  }
  for (const Json& figure : saved.at("figures")) {
    const std::string key =
        figure_key(figure.at("test").get<std::string>(), figure.at("device").get<std::string>());
    standards.saved_figures[{figure.at("host").is_null() ? "" : figure.at("host").get<std::string>(), key}] =
        figure.at("value");
  }
}

}  // namespace

std::string to_json(const Report& report) {
  const Layout& layout = report.layout;
  const Expectations expectations(layout, report.measured, report.standards);
  const auto name_of = [&](int host) { return layout.hosts[host].name; };
  const auto finding_json = [&](const Finding& finding) -> Json {
    return {{"kind", finding.kind},
            {"ranks", finding.ranks},
            {"hosts", list_of(finding.hosts, name_of)},
            {"device", text_or_null(finding.device)},
            {"direction", text_or_null(finding.direction)},
            {"measured", number(finding.measured)},
            {"expected", number(finding.expected)},
            {"unit", text_or_null(finding.unit)},
            {"message", finding.message}};
  };
  const auto warning_json = [](const Warning& warning) -> Json {
    return {{"kind", warning.kind},
            {"hosts", warning.hosts},
            {"device", text_or_null(warning.device)},
            {"message", warning.message}};
  };
  const auto host_json = [](const HostSlot& host) -> Json {
    return {{"name", host.name}, {"ranks", host.ranks}};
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
  const auto counter_json = [&](const CounterRise& counter) -> Json {
    return {{"host", name_of(counter.host)},
            {"device", counter.device},
            {"name", counter.name},
            {"rise", counter.rise}};
  };
  Json rails = Json::array();
  for (int rail = 0; rail < layout.rail_count(); ++rail)
    rails.push_back(rail_json(report, expectations, rail));
  return dump({{"format", kFormat},
               {"version", kVersion},
               {"findings", list_of(report.verdict.findings, finding_json)},
               {"doubts", report.verdict.doubts},
               {"warnings", list_of(report.warnings, warning_json)},
               {"notes", report.notes},
               {"seconds", number(report.seconds)},
               {"passes", report.passes},
               {"rounds", report.measured.rounds},
               {"sampled", report.measured.sampled},
               {"hosts", list_of(layout.hosts, host_json)},
               {"ends", list_of(summarise_ends(report), end_json)},
               {"figures", list_of(report.measured.figures, figure_json)},
               {"counters", list_of(report.measured.counters, counter_json)},
               {"rails", rails}});
}

void read_saved_run(std::string_view json, Standards& standards) {
  constexpr int kDeepest = 8;
  const auto keep = [](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > kDeepest) fail(ErrorCode::invalid_argument, "it is nested too deeply for a saved run");
    return event != Json::parse_event_t::key || value != "rails";  // by far the largest part
  };
  try {
    read_rates(Json::parse(json, keep), standards);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.parse_error.101] parse error at ..."
    fail(ErrorCode::invalid_argument, "it is not a run saved by `weft check --save`: {}",
         what.substr(what.find(']') + 2, 200));
  }
}

}  // namespace weft::checking
