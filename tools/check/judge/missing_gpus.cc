// Judges which GPUs a host has, against a saved run, the driver and the PCI bus.
#include "support/text.h"
#include "tools/check/judge/inventory.h"

namespace weft::checking {
namespace {

// GPUs that are bound to another driver, such as vfio-pci, or that a container was not given, are no fault.
std::string why_no_driver(const HostSlot& slot, const HostHealth& health) {
  std::vector<std::string> unbound;
  bool is_served = false;
  for (const auto& [bus_id, driver] : health.pci.gpu_drivers) {
    if (driver.empty()) unbound.push_back(bus_id);
    is_served |= driver == "nvidia" && health.pci.has_device_files;
  }
  if (!unbound.empty())
    return fmt::format("has no driver for {}, at {}", count_of(unbound.size(), "GPU"), join(unbound, ", "));
  if (slot.gpus.empty() && !slot.gpu_access.is_unsupported && (is_served || !health.gpus.empty()))
    return "has GPUs that CUDA cannot use: " + slot.gpu_access.fault;
  return {};
}

// The others are numbered anew when one is gone, so only a bus id tells which.
std::vector<std::string> vanished_gpus(const HostSlot& slot, const Standards::SavedHost& saved,
                                       const PciFacts& pci) {
  // A job that was given only some still sees all on the bus, unless it sees no bus.
  const bool is_limited = slot.gpu_access.is_limited;
  const size_t present = is_limited ? pci.gpu_drivers.size() : slot.gpus.size();
  std::vector<std::string> names;
  if (present >= saved.gpus.size() || (is_limited && present == 0)) return names;
  for (const auto& [name, bus_id] : saved.gpus) {
    const auto is_it = [&](const GpuSlot& gpu) {
      return bus_id.empty() ? gpu.name == name : gpu.bus_id == bus_id;
    };
    if (std::ranges::none_of(slot.gpus, is_it) && !(is_limited && pci.gpu_drivers.contains(bus_id)))
      names.push_back(name);
  }
  return names;
}

struct Loss {
  std::vector<std::string> gpus;
  std::string why;
};

Loss find_loss(const HostSlot& slot, const Standards::SavedHost& saved, const HostHealth& health) {
  const GpuAccess& access = slot.gpu_access;
  Loss loss{
      vanished_gpus(slot, saved, health.pci),
      fmt::format("it has {}, where the saved run had {}{}",
                  count_of(access.is_limited ? health.pci.gpu_drivers.size() : slot.gpus.size(), "GPU"),
                  saved.gpus.size(), access.fault.empty() ? "" : fmt::format(" (CUDA: {})", access.fault))};
  if (!loss.gpus.empty()) return loss;
  for (const GpuHealth& gpu : health.gpus) {
    if (gpu.fault.empty()) continue;
    loss.gpus.push_back(gpu.name);
    loss.why = "the driver says: " + gpu.fault;
  }
  if (!loss.gpus.empty() || access.is_limited || health.gpus.empty()) return loss;
  for (const auto& [bus_id, driver] : health.pci.gpu_drivers) {
    if (driver == "nvidia" && std::ranges::count(health.gpus, bus_id, &GpuHealth::bus_id) == 0)
      loss.gpus.push_back("GPU " + bus_id);
  }
  loss.why = "the PCI bus has more GPUs than the driver has started";
  return loss;
}

}  // namespace

void judge_missing_gpus(const Layout& layout, int host, const Measurements& measured,
                        const Standards& standards, Verdict& verdict) {
  const HostSlot& slot = layout.hosts[host];
  if (!layout.with_gpus || (slot.gpu_access.is_limited && slot.gpus.empty())) return;
  const auto report = [&](const char* kind, const std::string& device, const std::string& text) {
    verdict.findings.push_back(
        {.kind = kind,
         .hosts = {host},
         .device = device,
         .message = fmt::format("{} {}. Check nvidia-smi and dmesg there", slot.name, text)});
  };
  const HostHealth& health = measured.health_of(host);
  const Standards::SavedHost& saved = saved_host(slot, standards);
  if (const std::string why = why_no_driver(slot, health); !why.empty()) {
    report("no-driver", "", why);
  } else if (slot.gpu_access.is_unsupported) {
    if (!saved.gpus.empty())
      verdict.doubts.push_back(
          {fmt::format("the GPUs of {} were not tested: {}", slot.name, slot.gpu_access.fault), true});
  } else if (const Loss loss = find_loss(slot, saved, health); !loss.gpus.empty()) {
    report("missing-gpu", join(loss.gpus, ","), fmt::format("lacks {}; {}", join(loss.gpus, ", "), loss.why));
  }
}

}  // namespace weft::checking
