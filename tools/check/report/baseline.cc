// Reads a saved run, to hold another to it.
#include <nlohmann/json.hpp>

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "tools/check/report/report.h"

namespace weft::checking {
namespace {

using Saved = nlohmann::ordered_json;

const Saved& list_at(const Saved& object, const char* key) {
  const Saved& list = object.at(key);
  if (!list.is_array()) fail(ErrorCode::invalid_argument, "its \"{}\" is not a list", key);
  return list;
}

// The first release did not write all of them.
Saved list_if_any(const Saved& object, const char* key) {
  return object.contains(key) ? list_at(object, key) : Saved::array();
}

double rate_at(const Saved& object, const char* key) {
  const Saved& rate = object.at(key);
  if (!rate.is_number() || rate < 0)
    fail(ErrorCode::invalid_argument, "a \"{}\" is {}, which is not a rate", key, rate.dump().substr(0, 40));
  return rate;
}

void check_version(const Saved& saved) {
  if (!saved.is_object() || saved.value("format", "") != kSavedFormat)
    fail(ErrorCode::invalid_argument, "it is not a run saved by `weft check --save`");
  const Saved& version = saved.at("version");
  if (!version.is_number())
    fail(ErrorCode::invalid_argument, "its version, {}, is not a number", version.dump());
  if (version != kSavedVersion)
    fail(ErrorCode::invalid_argument, "it has version {}, and this Weft reads {}", version.dump(),
         kSavedVersion);
}

void read_hosts(const Saved& saved, Standards& standards) {
  for (const Saved& host : list_if_any(saved, "hosts")) {
    Standards::SavedHost& own = standards.saved_hosts[host.at("name")];
    for (const Saved& nic : list_if_any(host, "nics")) {
      own.nics[nic.at("name")] =
          nic.at("port_gbit_per_s").is_null() ? std::nullopt : std::optional(rate_at(nic, "port_gbit_per_s"));
    }
    for (const Saved& gpu : list_if_any(host, "gpus")) own.gpus[gpu.at("name")] = gpu.at("bus_id");
  }
}

void read_rates(const Saved& saved, Standards& standards) {
  std::set<Standards::Key> measured_nics;
  for (const Saved& end : list_at(saved, "ends")) {
    const Standards::Key key(end.at("host"), end.at("device"));
    const Standards::Rates rates{rate_at(end, "send_gbit_per_s"), rate_at(end, "receive_gbit_per_s")};
    standards.saved_ends[key] = rates;
    Standards::SavedHost& host = standards.saved_hosts[key.first];
    // One that was dead already has not vanished since.
    if (!key.second.empty() && !key.second.starts_with("GPU") && rates.send + rates.receive > 0) {
      host.nics.try_emplace(key.second);
      measured_nics.insert(key);
    }
  }
  // A run of several hosts vouches only for the NICs that it has used.
  for (auto& [name, host] : standards.saved_hosts) {
    if (!measured_nics.empty())
      std::erase_if(host.nics, [&](const auto& nic) { return !measured_nics.contains({name, nic.first}); });
  }
  for (const Saved& figure : list_at(saved, "figures")) {
    const std::string test = figure.at("test");
    const std::string device = figure.at("device");
    const std::string host = figure.at("host").is_null() ? "" : figure.at("host").get<std::string>();
    const double value = rate_at(figure, "value");
    double& lowest =
        standards.saved_figures.try_emplace({host, figure_key(test, device)}, value).first->second;
    lowest = std::min(lowest, value);
    if (host.empty()) continue;
    Standards::SavedHost& own = standards.saved_hosts[host];
    if (test == figure_name(Probe::gpu_memory)) own.gpus.try_emplace(device);
  }
}

void read_faults(const Saved& saved, Standards& standards) {
  for (const Saved& finding : list_if_any(saved, "findings")) {
    const Saved& hosts = list_at(finding, "hosts");
    for (const Saved& host : hosts) standards.saved_faults.emplace(host, finding.at("kind"));
    if (hosts.empty()) standards.saved_faults.emplace("", finding.at("kind"));
  }
}

}  // namespace

void read_saved_run(std::string_view json, Standards& standards) {
  constexpr int kDeepest = 8;
  const auto keep = [](int depth, Saved::parse_event_t event, const Saved& value) {
    if (depth > kDeepest) fail(ErrorCode::invalid_argument, "it is nested too deeply for a saved run");
    return event != Saved::parse_event_t::key || value != "rails";  // by far the largest part
  };
  try {
    const Saved saved = Saved::parse(json, keep);
    check_version(saved);
    read_hosts(saved, standards);
    read_rates(saved, standards);
    read_faults(saved, standards);
    standards.has_baseline = true;
  } catch (const Saved::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.parse_error.101] parse error at ..."
    fail(ErrorCode::invalid_argument, "it is not a run saved by `weft check --save`: {}",
         what.substr(what.find(']') + 2, 200));
  }
}

}  // namespace weft::checking
