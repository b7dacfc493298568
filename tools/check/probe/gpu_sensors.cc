#include "tools/check/probe/gpu_sensors.h"

#include <condition_variable>

#include "topology/model/notation.h"

namespace weft::checking {
namespace {

constexpr std::chrono::milliseconds kSamplePeriod{200};
// From Ada on, a driver may give a threshold as a margin of a few degrees, and not as a temperature.
constexpr unsigned kLowestThreshold = 60;
constexpr unsigned kHighestThreshold = 150;

std::optional<unsigned> max_celsius_of(const Nvml& driver, nvml::Device device) {
  for (const nvml::Threshold which : {nvml::max_operating_temperature, nvml::slowdown_temperature}) {
    const unsigned celsius = driver.get("nvmlDeviceGetTemperatureThreshold", device, which).value_or(0);
    if (celsius >= kLowestThreshold && celsius <= kHighestThreshold) return celsius;
  }
  return std::nullopt;
}

}  // namespace

GpuSensors::GpuSensors() {
  const unsigned count = driver_.get("nvmlDeviceGetCount_v2").value_or(0);
  for (unsigned index = 0; index < count; ++index) {
    nvml::Device device = nullptr;
    const nvml::Status status = driver_.call("nvmlDeviceGetHandleByIndex_v2", index, &device);
    if (status == nvml::kNoPermission) continue;  // it is another job's
    GpuHealth& gpu = gpus_.emplace_back(GpuHealth{fmt::format("GPU{}", index)});
    devices_.push_back(status == nvml::kSuccess ? device : nullptr);
    if (status != nvml::kSuccess) {
      gpu.fault = driver_.explain(status);
      continue;
    }
    if (const auto pci = driver_.get<nvml::PciInfo>("nvmlDeviceGetPciInfo_v3", device))
      gpu.bus_id = normal_bus_id(pci->bus_id.data());
    gpu.max_celsius = max_celsius_of(driver_, device);
  }
  sampler_ = std::jthread([this](const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!never.wait_for(lock, stop, kSamplePeriod, [&] { return stop.stop_requested(); })) sample();
  });
}

void GpuSensors::sample() {
  for (size_t place = 0; place < devices_.size(); ++place) {
    const nvml::Device device = devices_[place];
    if (device == nullptr) continue;
    GpuHealth& gpu = gpus_[place];
    const std::optional celsius = driver_.get("nvmlDeviceGetTemperature", device, nvml::kDieSensor);
    gpu.celsius = std::max(gpu.celsius, celsius);
    bool is_alarming = gpu.max_celsius && celsius >= gpu.max_celsius;
    std::optional reasons = driver_.get<uint64_t>("nvmlDeviceGetCurrentClocksEventReasons", device);
    if (!reasons) reasons = driver_.get<uint64_t>("nvmlDeviceGetCurrentClocksThrottleReasons", device);
    for (const uint64_t reason : {nvml::sw_power_cap, nvml::hw_slowdown, nvml::sw_thermal_slowdown,
                                  nvml::hw_thermal_slowdown, nvml::hw_power_brake}) {
      int& streak = streaks_[{place, reason}];
      streak = (reasons.value_or(0) & reason) != 0 ? streak + 1 : 0;
      if (streak > 0) gpu.throttled[reason] = std::max(gpu.throttled[reason], streak);
      is_alarming |= streak > 0 && reason != nvml::sw_power_cap;
    }
    gpu.alarms += uint64_t{is_alarming};
  }
}

std::vector<GpuHealth> GpuSensors::health() {
  const std::scoped_lock lock(mutex_);
  sample();
  for (size_t place = 0; place < devices_.size(); ++place) {
    RemappedRows rows;
    if (devices_[place] != nullptr &&
        driver_.call("nvmlDeviceGetRemappedRows", devices_[place], &rows.corrected, &rows.uncorrected,
                     &rows.is_pending, &rows.has_failed) == nvml::kSuccess)
      gpus_[place].rows = rows;
  }
  return gpus_;
}

std::vector<Count> GpuSensors::counts() const {
  std::vector<Count> counts;
  for (size_t place = 0; place < devices_.size(); ++place) {
    const nvml::Device device = devices_[place];
    if (device == nullptr) continue;
    const auto ecc = [&](nvml::MemoryError kind) {
      return driver_.get<uint64_t>("nvmlDeviceGetTotalEccErrors", device, kind, nvml::kVolatileEcc);
    };
    const std::string& name = gpus_[place].name;
    counts.insert(counts.end(),
                  {{name, "uncorrected_ecc", ecc(nvml::uncorrected_error), Count::Kind::fault},
                   {name, "corrected_ecc", ecc(nvml::corrected_error)},
                   {name, "pcie_replays", driver_.get("nvmlDeviceGetPcieReplayCounter", device)}});
  }
  return counts;
}

}  // namespace weft::checking
