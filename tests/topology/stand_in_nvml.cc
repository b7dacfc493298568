// A libnvidia-ml.so.1 for machines that we lack. STAND_IN_NVML describes the host in words:
//
//   hgx | tray | mesh   8 H100 on 4 NVSwitches; an NVL72 tray's 4 GB200; 4 H100 linked directly
//   ampere              an older generation
//   cluster=N clique=N  every byte of the fabric's UUID, and its clique (default 0)
//   down=G mig=G lost=G a GPU with one NVLink down, in MIG mode, or fallen off the bus
//   first=DDDD:BB:00.0  the address of GPU 0
//   joining=1           the fabric manager has not finished
//   xid=N               GPU 1 reports that Xid error, once it is watched
//   driver=N            the driver's major version
//   hot=G brake=G       a GPU that slows down for its temperature, or for the power supply
//   pending=G worn=G    a GPU with a row that waits to be remapped, or whose remapping has failed

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "topology/discover/nvml_abi.h"

namespace {

using namespace weft::nvml;

constexpr Status kDriverNotLoaded = 9;
constexpr Status kGpuIsLost = 15;
constexpr unsigned kLinks = 18;
constexpr unsigned kMigHandles = 100;

bool xid_is_due = false;

const char* find_word(const char* word) {
  const char* words = std::getenv("STAND_IN_NVML");
  const char* found = words != nullptr ? std::strstr(words, word) : nullptr;
  return found != nullptr ? found + std::strlen(word) : nullptr;
}
bool is(const char* word) { return find_word(word) != nullptr; }
unsigned number(const char* key, unsigned otherwise = ~0U) {
  const char* value = find_word(key);
  return value != nullptr ? static_cast<unsigned>(std::strtoul(value, nullptr, 10)) : otherwise;
}

Device handle(unsigned index) { return reinterpret_cast<Device>(uintptr_t{index} + 1); }
unsigned index_of(Device device) { return static_cast<unsigned>(reinterpret_cast<uintptr_t>(device) - 1); }
// As in the fixtures: 13, 14, 23, 24, ...
unsigned bus_of(unsigned gpu) { return 0x13 + gpu / 2 * 0x10 + gpu % 2; }

template <class T, class Value>
Status give(T* result, Value value) {
  *result = static_cast<T>(value);
  return kSuccess;
}

Status give_address(PciInfo* info, unsigned bus) {
  *info = {.bus = bus, .device_and_vendor = is("tray") ? 0x294110deU : 0x233010deU};
  std::snprintf(info->bus_id.data(), info->bus_id.size(), "00000000:%02X:00.0", bus);
  if (is("first=") && bus == bus_of(0))
    std::snprintf(info->bus_id.data(), info->bus_id.size(), "%.12s", find_word("first="));
  return kSuccess;
}

FabricInfo fabric() {
  FabricInfo info{.clique_id = number("clique=", 0), .state = fabric_completed};
  info.cluster_uuid.fill(static_cast<uint8_t>(number("cluster=", 0)));
  if (is("joining=")) info.state = fabric_in_progress;
  if (is("mesh")) info.state = fabric_unsupported;
  return info;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names
#pragma GCC visibility push(default)
extern "C" {

Status nvmlInit_v2() { return is("hgx") || is("tray") || is("mesh") ? kSuccess : kDriverNotLoaded; }
Status nvmlShutdown() { return kSuccess; }
const char* nvmlErrorString(Status status) {
  return status == kGpuIsLost ? "GPU is lost" : "Driver Not Loaded";
}
Status nvmlDeviceGetCount_v2(unsigned* count) { return give(count, is("hgx") ? 8 : 4); }
Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) {
  return index == number("lost=") ? kGpuIsLost : give(device, handle(index));
}

Status nvmlDeviceGetName(Device /*device*/, char* text, unsigned size) {
  std::snprintf(text, size, "%s", is("tray") ? "NVIDIA GB200" : "NVIDIA H100 80GB HBM3");
  return kSuccess;
}
Status nvmlDeviceGetUUID(Device device, char* text, unsigned size) {
  const unsigned index = index_of(device);
  std::snprintf(text, size, "%s-%02xabcdef-0000-0000-0000-000000000000", index < kMigHandles ? "GPU" : "MIG",
                index % kMigHandles);
  return kSuccess;
}
Status nvmlDeviceGetPciInfo_v3(Device device, PciInfo* info) {
  return give_address(info, bus_of(index_of(device)));
}
Status nvmlDeviceGetMemoryInfo(Device /*device*/, Memory* memory) {
  return give(&memory->total, 80ULL << 30);
}
Status nvmlDeviceGetCudaComputeCapability(Device /*device*/, int* major, int* minor) {
  *major = is("tray") ? 10 : is("ampere") ? 8 : 9;
  return give(minor, 0);
}

// GPU 1 is idle.
Status nvmlDeviceGetCurrPcieLinkGeneration(Device device, unsigned* value) {
  return give(value, index_of(device) == 1 ? 1 : 5);
}
Status nvmlDeviceGetMaxPcieLinkGeneration(Device /*device*/, unsigned* value) { return give(value, 5); }
Status nvmlDeviceGetCurrPcieLinkWidth(Device /*device*/, unsigned* value) { return give(value, 16); }
Status nvmlDeviceGetMaxPcieLinkWidth(Device /*device*/, unsigned* value) { return give(value, 16); }

Status nvmlDeviceGetNvLinkState(Device device, unsigned link, unsigned* active) {
  if (link >= kLinks) return kInvalidArgument;
  return give(active,
              index_of(device) != number("mig=") && (index_of(device) != number("down=") || link != 7));
}
Status nvmlDeviceGetNvLinkRemoteDeviceType(Device /*device*/, unsigned /*link*/, unsigned* type) {
  return give(type, is("mesh") ? far_gpu : far_switch);
}
Status nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo* info) {
  if (is("tray")) return kNotSupported;
  return give_address(info, is("mesh") ? bus_of((index_of(device) + 1 + link % 3) % 4) : 0xc1 + link % 4);
}

Status nvmlDeviceGetFieldValues(Device /*device*/, int count, FieldValue* values) {
  for (FieldValue* each = values; each != values + count; ++each) {
    each->status = each->field == nvlink_mbyte_per_s || is("tray") ? kSuccess : kNotSupported;
    switch (each->field) {
      case nvlink_mbyte_per_s: each->value = is("tray") ? 53125 : 26562; break;
      case c2c_link_count: each->value = 5; break;
      case c2c_link_active: each->value = 1; break;
      case c2c_link_mbyte_per_s: each->value = 44712; break;
    }
  }
  return kSuccess;
}

Status nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
  return give(current, *pending = static_cast<unsigned>(index_of(device) == number("mig=")));
}
Status nvmlDeviceGetMaxMigDeviceCount(Device /*device*/, unsigned* count) { return give(count, 7); }
Status nvmlDeviceGetMigDeviceHandleByIndex(Device /*device*/, unsigned slot, Device* instance) {
  return slot < 2 ? give(instance, handle(kMigHandles + slot)) : kInvalidArgument;
}

Status nvmlSystemGetDriverVersion(char* text, unsigned size) {
  std::snprintf(text, size, "%u.65.06", number("driver=", 580));
  return kSuccess;
}
Status nvmlDeviceGetVbiosVersion(Device /*device*/, char* text, unsigned size) {
  std::snprintf(text, size, "96.00.74.00.01");
  return kSuccess;
}
Status nvmlDeviceGetTemperature(Device device, unsigned /*sensor*/, unsigned* celsius) {
  return give(celsius, index_of(device) == number("hot=") ? 90 : 41);
}
Status nvmlDeviceGetTemperatureThreshold(Device /*device*/, Threshold which, unsigned* celsius) {
  return give(celsius, which == max_operating_temperature ? 87 : 89);
}
// Every GPU is at its power cap, as a sound one is under load.
Status nvmlDeviceGetCurrentClocksThrottleReasons(Device device, uint64_t* reasons) {
  *reasons = sw_power_cap;
  if (index_of(device) == number("hot=")) *reasons |= hw_slowdown | hw_thermal_slowdown;
  if (index_of(device) == number("brake=")) *reasons |= hw_slowdown | hw_power_brake;
  return kSuccess;
}
Status nvmlDeviceGetRemappedRows(Device device, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                                 unsigned* failed) {
  *corrected = 1;
  *uncorrected = *pending = static_cast<unsigned>(index_of(device) == number("pending="));
  return give(failed, index_of(device) == number("worn="));
}

// The H100s have an older driver, without the versioned call.
Status nvmlDeviceGetGpuFabricInfo(Device /*device*/, FabricInfo* info) {
  return is("tray") ? kNotSupported : give(info, fabric());
}
Status nvmlDeviceGetGpuFabricInfoV(Device /*device*/, FabricInfoV2* info) {
  return is("tray") && info->version == 0x02000024 ? give(&info->info, fabric()) : kNotSupported;
}

Status nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, Device* device) {
  const unsigned long bus = std::strtoul(std::strchr(bus_id, ':') + 1, nullptr, 16);
  for (unsigned gpu = 0; gpu < 8; ++gpu) {
    if (bus_of(gpu) == bus) return give(device, handle(gpu));
  }
  return kInvalidArgument;
}
Status nvmlEventSetCreate(EventSet* set) { return give(set, nullptr); }
Status nvmlDeviceRegisterEvents(Device device, unsigned long long types, EventSet /*set*/) {
  xid_is_due |= is("xid=") && index_of(device) == 1 && types == kXidCriticalError;
  return kSuccess;
}
Status nvmlEventSetWait_v2(EventSet /*set*/, Event* event, unsigned milliseconds) {
  if (std::exchange(xid_is_due, false))
    return give(event, Event{handle(1), kXidCriticalError, number("xid=")});
  ::usleep(1000 * milliseconds);
  return kTimedOut;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
