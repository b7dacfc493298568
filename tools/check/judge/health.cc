#include "tools/check/judge/health.h"

#include <array>

#include "support/text.h"
#include "tools/check/judge/judge.h"
#include "topology/discover/nvml_abi.h"

namespace weft::checking {
namespace {

struct Reason {
  uint64_t bit;
  std::string_view name;
};
constexpr auto kReasons = std::to_array<Reason>({{nvml::hw_thermal_slowdown, "hardware thermal slowdown"},
                                                 {nvml::sw_thermal_slowdown, "software thermal slowdown"},
                                                 {nvml::hw_power_brake, "power brake"},
                                                 {nvml::hw_slowdown, "hardware slowdown"},
                                                 {nvml::sw_power_cap, "power cap"}});
// The driver may show a slowdown for a moment when a GPU changes its clocks.
constexpr int kSamplesOfAFault = 2;

void judge_counters(const Layout& layout, int host, const HostHealth& health, Verdict& verdict) {
  std::map<std::string, Finding> by_device;
  for (const CounterRise& counter : health.counters) {
    const std::string subject = fmt::format("{} on {}", counter.device, layout.hosts[host].name);
    if (counter.is_saturated && !counter.is_fault)
      verdict.doubts.push_back({fmt::format(
          "{} of {} is at its highest value, so it shows no new errors; clear it with perfquery -R",
          counter.name, subject)});
    if (!counter.is_fault) continue;
    Finding& finding = by_device[counter.device];
    if (finding.kind.empty()) {
      finding = {.kind = "error-counter",
                 .hosts = {host},
                 .device = counter.device,
                 .measured = static_cast<double>(counter.rise),
                 .expected = counter.allowed.value_or(0),
                 .unit = "errors",
                 .message = subject + " counted errors during the check"};
    }
    finding.tally = finding.tally.value_or(0) + counter.rise;
    finding.message += fmt::format("; {} rose by {}", counter.name, counter.rise);
    if (counter.allowed)
      finding.message += fmt::format(", where a bit error rate of 1e-12 gives {:.1f}", *counter.allowed);
  }
  for (auto& [device, finding] : by_device) verdict.findings.push_back(std::move(finding));
}

void judge_gpu(const Layout& layout, int host, const GpuHealth& gpu, Verdict& verdict) {
  const std::string subject = fmt::format("{} on {}", gpu.name, layout.hosts[host].name);
  const auto report = [&](const char* kind, const std::string& text) -> Finding& {
    return verdict.findings.emplace_back(
        Finding{.kind = kind, .hosts = {host}, .device = gpu.name, .message = subject + " " + text});
  };
  int samples = 0;
  for (const auto& [reason, count] : gpu.throttled) {
    if (reason != nvml::sw_power_cap) samples = std::max(samples, count);  // a sound GPU meets its cap
  }
  const std::string reasons = join(throttle_reasons(gpu), ", ");
  if (samples >= kSamplesOfAFault) {
    report("throttled-gpu", fmt::format("was throttled ({}){}. Check its cooling and power supply", reasons,
                                        gpu.celsius ? fmt::format(", at up to {} °C", *gpu.celsius) : ""))
        .tally = gpu.alarms;
  } else if (gpu.celsius && gpu.max_celsius && gpu.celsius >= gpu.max_celsius) {
    Finding& finding =
        report("hot-gpu", fmt::format("reached {} °C, and may be throttled from {}. Check its cooling",
                                      *gpu.celsius, *gpu.max_celsius));
    std::tie(finding.measured, finding.expected, finding.unit) =
        std::tuple(gpu.celsius, gpu.max_celsius, "C");
    finding.tally = gpu.alarms;
  } else if (samples > 0) {
    verdict.doubts.push_back({fmt::format("{} was throttled for a moment ({})", subject, reasons)});
  }
  if (gpu.rows && gpu.rows->has_failed != 0) {
    report("row-remap", "could not remap a faulty row of its memory. Have it replaced");
  } else if (gpu.rows && gpu.rows->is_pending != 0) {
    report("row-remap", "has a faulty row of memory that waits to be remapped. Reset the GPU");
  }
}

}  // namespace

std::vector<std::string> throttle_reasons(const GpuHealth& gpu) {
  std::vector<std::string> names;
  for (const auto& [bit, name] : kReasons) {
    if (gpu.throttled.contains(bit)) names.emplace_back(name);
  }
  return names;
}

void judge_health(const Layout& layout, const Measurements& measured, Verdict& verdict) {
  for (const auto& [host, health] : measured.health) {
    const HostSlot& slot = layout.hosts[host];
    if (!health.error.empty())
      verdict.findings.push_back(
          {.kind = "failed-probe",
           .hosts = {host},
           .message =
               fmt::format("the counters and sensors of {} could not be read: {}", slot.name, health.error)});
    judge_counters(layout, host, health, verdict);
    for (const GpuHealth& gpu : health.gpus) {
      if (!slot.gpu_access.is_limited || std::ranges::count(slot.gpus, gpu.bus_id, &GpuSlot::bus_id) > 0)
        judge_gpu(layout, host, gpu, verdict);
    }
  }
}

VersionTable tabulate_versions(const Layout& layout, const Measurements& measured) {
  VersionTable table;
  for (const auto& [host, health] : measured.health) {
    for (const auto& [component, version] : health.versions) table[component][version].push_back(host);
    if (const std::string& nccl = layout.hosts[host].nccl_version; !nccl.empty())
      table["NCCL"][nccl].push_back(host);
  }
  return table;
}

std::vector<Warning> find_health_warnings(const Layout& layout, const Measurements& measured) {
  std::vector<Warning> warnings;
  const auto warn_of = [&](const char* kind, const std::vector<int>& hosts, const std::string& device,
                           std::string message) {
    Warning& warning = warnings.emplace_back(Warning{kind, {}, device, std::move(message)});
    for (const int host : hosts) warning.hosts.push_back(layout.hosts[host].name);
  };
  for (const auto& [component, versions] : tabulate_versions(layout, measured)) {
    const auto usual =
        std::ranges::max_element(versions, {}, [](const auto& entry) { return entry.second.size(); });
    for (const auto& [version, hosts] : versions) {
      if (version != usual->first)
        warn_of("version-mismatch", hosts, component,
                fmt::format("the {} is {}, but {} on {}", component, version, usual->first,
                            host_names(layout, usual->second)));
    }
  }
  std::map<std::vector<std::string>, std::vector<int>> by_ports;
  for (const auto& [host, health] : measured.health) {
    if (!health.pci.acs_ports.empty()) by_ports[health.pci.acs_ports].push_back(host);
  }
  for (const auto& [ports, hosts] : by_ports)
    warn_of(
        "acs-enabled", hosts, join(ports, ","),
        fmt::format(
            "ACS on {} above the GPUs and NICs ({}{}) sends GPUDirect traffic through the CPU; switch it off "
            "unless virtual machines need it",
            count_of(ports.size(), "PCIe switch port"), ports.front(), ports.size() > 1 ? ", ..." : ""));
  return warnings;
}

}  // namespace weft::checking
