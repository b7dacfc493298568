#include "launcher/agent/xid_watch.h"

#include "support/error.h"
#include "support/shared_library.h"
#include "topology/discover/nvml_abi.h"

namespace weft::launcher {
namespace {

constexpr unsigned kPeriodMs = 100;

template <class... Args>
nvml::Status call(const SharedLibrary& library, const char* function, Args... args) {
  return reinterpret_cast<nvml::Status (*)(Args...)>(library.require(function))(args...);
}

}  // namespace

std::string XidWatch::errors_of(const std::string& bus_id) {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  std::string text;
  for (const unsigned long long xid : errors_[bus_id])
    text += fmt::format("{} {}", text.empty() ? "Xid" : ",", xid);
  return text;
}

void XidWatch::run(const std::stop_token& stop) try {
  const SharedLibrary library{"libnvidia-ml.so.1"};
  nvml::EventSet events = nullptr;
  if (call(library, "nvmlInit_v2") != nvml::kSuccess ||
      call(library, "nvmlEventSetCreate", &events) != nvml::kSuccess)
    return;
  std::map<std::string, nvml::Device> devices;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const auto wanted = errors_;
    lock.unlock();
    for (const auto& [bus_id, seen] : wanted) {
      const auto [entry, is_new] = devices.try_emplace(bus_id);
      if (is_new && call(library, "nvmlDeviceGetHandleByPciBusId_v2", bus_id.c_str(), &entry->second) ==
                        nvml::kSuccess) {
        call(library, "nvmlDeviceRegisterEvents", entry->second, nvml::kXidCriticalError, events);
      }
    }
    nvml::Event event{};
    const nvml::Status status = call(library, "nvmlEventSetWait_v2", events, &event, kPeriodMs);
    if (status != nvml::kSuccess) {
      if (status != nvml::kTimedOut) std::this_thread::sleep_for(std::chrono::milliseconds(kPeriodMs));
      continue;
    }
    lock.lock();
    for (const auto& [bus_id, device] : devices) {
      if (device == event.device) errors_[bus_id].insert(event.data);
    }
  }
} catch (const Failure&) {  // NOLINT(bugprone-empty-catch): verdicts then do without Xids
}

}  // namespace weft::launcher
