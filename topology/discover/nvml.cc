#include "topology/discover/nvml.h"

#include <algorithm>

#include "support/text.h"
#include "topology/discover/nvml_library.h"
#include "topology/model/notation.h"

namespace weft {
namespace {

using nvml::Device;
using nvml::kSuccess;

std::optional<PcieLink> query_pcie(const Nvml& driver, Device device, const char* generation_of,
                                   const char* width_of) {
  const unsigned generation = driver.get(generation_of, device).value_or(0);
  const unsigned width = driver.get(width_of, device).value_or(0);
  if (generation == 0 || generation > 16 || width == 0) return std::nullopt;
  return PcieLink::of(PcieLink::generation_speed(static_cast<int>(generation)), static_cast<int>(width));
}

void query_nvlinks(const Nvml& driver, Device device, DriverGpu& found) {
  int down = 0;
  for (unsigned link = 0; link < nvml::kMaxLinks; ++link) {
    const std::optional<unsigned> active = driver.get("nvmlDeviceGetNvLinkState", device, link);
    down += static_cast<int>(active == 0U);
    if (active.value_or(0) == 0) continue;

    const auto far = driver.get<nvml::PciInfo>("nvmlDeviceGetNvLinkRemotePciInfo_v2", device, link);
    // From Blackwell on, switches are not PCI devices: the driver gives no address, or one of all ones.
    const bool on_pci = far && far->bus != 0xff;
    const unsigned type =
        driver.get("nvmlDeviceGetNvLinkRemoteDeviceType", device, link).value_or(nvml::far_unknown);
    const bool to_switch = type == nvml::far_switch || (type == nvml::far_unknown && !on_pci);
    found.links.push_back({to_switch               ? NvLink::End::nvswitch
                           : type == nvml::far_cpu ? NvLink::End::cpu
                                                   : NvLink::End::gpu,
                           on_pci ? normal_bus_id(far->bus_id.data()) : ""});
  }
  found.gpu.nvlinks_down = down;
  if (const unsigned mbyte = driver.field(device, nvml::nvlink_mbyte_per_s).value_or(0))
    found.gpu.nvlink_gbyte_per_s = mbyte / 1000.0;
}

std::optional<double> query_c2c(const Nvml& driver, Device device) {
  const std::optional<unsigned> links = driver.field(device, nvml::c2c_link_count);
  if (!links) return std::nullopt;
  double mbyte = 0;
  for (unsigned link = 0; link < std::min(*links, nvml::kMaxLinks); ++link) {
    if (driver.field(device, nvml::c2c_link_active, link) == 0U) continue;
    mbyte += driver.field(device, nvml::c2c_link_mbyte_per_s, link).value_or(0);
  }
  return mbyte / 1000;
}

void query_mig(const Nvml& driver, Device device, DriverGpu& found) {
  unsigned current = 0;
  unsigned pending = 0;
  if (driver.call("nvmlDeviceGetMigMode", device, &current, &pending) != kSuccess || current == 0) return;
  const unsigned slots = driver.get("nvmlDeviceGetMaxMigDeviceCount", device).value_or(0);
  for (unsigned slot = 0; slot < slots; ++slot) {
    if (const auto instance = driver.get<Device>("nvmlDeviceGetMigDeviceHandleByIndex", device, slot)) {
      found.mig_uuids.push_back(driver.text("nvmlDeviceGetUUID", *instance));
    }
  }
  found.gpu.mig_instances = static_cast<int>(found.mig_uuids.size());
  // MIG switches the NVLinks off.
  found.gpu.nvlinks_down.reset();
}

void query_fabric(const Nvml& driver, Device device, DriverGpu& found) {
  const auto versioned = driver.get<nvml::FabricInfoV2>("nvmlDeviceGetGpuFabricInfoV", device);
  const auto info =
      versioned ? versioned->info : driver.get<nvml::FabricInfo>("nvmlDeviceGetGpuFabricInfo", device);
  if (!info || info->state == nvml::fabric_unsupported) return;
  if (info->state != nvml::fabric_completed) {
    found.fabric_fault = info->state == nvml::fabric_in_progress ? "registration is in progress"
                                                                 : "registration has not started";
  } else if (info->status != kSuccess) {
    found.fabric_fault = "registration failed: " + driver.explain(info->status);
  } else if (info->cluster_uuid != decltype(info->cluster_uuid){}) {  // every lone HGX board reports zeros
    for (size_t byte = 0; byte < info->cluster_uuid.size(); ++byte) {
      const bool starts_group = byte >= 4 && byte <= 10 && byte % 2 == 0;
      found.fabric += fmt::format("{}{:02x}", starts_group ? "-" : "", info->cluster_uuid[byte]);
    }
    found.fabric += fmt::format(".{}", info->clique_id);
  }
}

DriverGpu query_gpu(const Nvml& driver, unsigned index) {
  Device device = nullptr;
  driver.require("nvmlDeviceGetHandleByIndex_v2", index, &device);
  DriverGpu found{.gpu = {static_cast<int>(index), driver.text("nvmlDeviceGetName", device)},
                  .uuid = driver.text("nvmlDeviceGetUUID", device)};
  Gpu& gpu = found.gpu;
  if (const auto pci = driver.get<nvml::PciInfo>("nvmlDeviceGetPciInfo_v3", device)) {
    gpu.pci.bus_id = normal_bus_id(pci->bus_id.data());
    gpu.pci.id = fmt::format("{:04x}:{:04x}", pci->device_and_vendor & 0xffff, pci->device_and_vendor >> 16);
  }
  gpu.pci.link =
      query_pcie(driver, device, "nvmlDeviceGetCurrPcieLinkGeneration", "nvmlDeviceGetCurrPcieLinkWidth");
  gpu.pci.best_link =
      query_pcie(driver, device, "nvmlDeviceGetMaxPcieLinkGeneration", "nvmlDeviceGetMaxPcieLinkWidth");
  if (const auto memory = driver.get<nvml::Memory>("nvmlDeviceGetMemoryInfo", device))
    gpu.memory_bytes = memory->total;
  int major = 0;
  int minor = 0;
  if (driver.call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor) == kSuccess)
    gpu.compute_capability = major * 10 + minor;
  gpu.c2c_gbyte_per_s = query_c2c(driver, device);
  query_nvlinks(driver, device, found);
  query_mig(driver, device, found);
  query_fabric(driver, device, found);
  return found;
}

}  // namespace

std::vector<DriverGpu> query_nvml(std::vector<std::string>& notes) {
  const Nvml driver;
  unsigned count = 0;
  driver.require("nvmlDeviceGetCount_v2", &count);
  std::vector<DriverGpu> gpus;
  for (unsigned index = 0; index < count; ++index) {
    try {
      gpus.push_back(query_gpu(driver, index));
    } catch (const Failure& failure) {
      notes.push_back(fmt::format("GPU {} is left out: {}", index, failure.what()));
    }
  }
  return gpus;
}

std::vector<DriverGpu> visible_gpus(const std::vector<DriverGpu>& gpus, std::string_view setting) {
  std::vector<DriverGpu> visible;
  for (const std::string_view untrimmed : split(setting, ",")) {
    const std::string_view item = trim(untrimmed);
    const auto named = [&](const DriverGpu& each) {
      const auto begins = [&](const std::string& uuid) { return item.size() > 4 && uuid.starts_with(item); };
      // CUDA counts only the GPUs that this process may open.
      return to_integer<long>(item) == &each - gpus.data() || begins(each.uuid) ||
             std::ranges::any_of(each.mig_uuids, begins);
    };
    if (std::ranges::count_if(gpus, named) != 1) break;
    const DriverGpu& chosen = *std::ranges::find_if(gpus, named);
    if (std::ranges::none_of(visible,
                             [&](const DriverGpu& each) { return each.gpu.index == chosen.gpu.index; }))
      visible.push_back(chosen);
  }
  return visible;
}

}  // namespace weft
