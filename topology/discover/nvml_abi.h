#pragma once

// The part of NVML's binary interface that Weft uses. NVIDIA keeps it stable, and stating it here lets a
// build without nvml.h find GPUs. A test compares it with that header where there is one.

#include <array>
#include <cstdint>

namespace weft::nvml {

using Status = int;
inline constexpr Status kSuccess = 0;
inline constexpr Status kInvalidArgument = 2;
inline constexpr Status kNotSupported = 3;
inline constexpr Status kNoPermission = 4;

using Device = struct OpaqueDevice*;
using Text = std::array<char, 96>;

struct PciInfo {
  std::array<char, 16> short_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_and_vendor;
  unsigned subsystem;
  std::array<char, 32> bus_id;
};

struct Memory {
  uint64_t total;
  uint64_t free;
  uint64_t used;
};

inline constexpr unsigned kMaxLinks = 36;
enum FarEnd : unsigned { far_gpu = 0, far_cpu = 1, far_switch = 2, far_unknown = 0xff };

enum MemoryError : unsigned { corrected_error = 0, uncorrected_error = 1 };
inline constexpr unsigned kVolatileEcc = 0;

inline constexpr unsigned kDieSensor = 0;
enum Threshold : unsigned { slowdown_temperature = 1, max_operating_temperature = 3 };
// Bits of the reasons for which the clocks are held down.
enum ClocksEvent : uint64_t {
  sw_power_cap = 0x4,
  hw_slowdown = 0x8,
  sw_thermal_slowdown = 0x20,
  hw_thermal_slowdown = 0x40,
  hw_power_brake = 0x80
};

enum FabricState : uint8_t { fabric_unsupported, fabric_not_started, fabric_in_progress, fabric_completed };
struct FabricInfo {
  std::array<uint8_t, 16> cluster_uuid;
  Status status;
  unsigned clique_id;
  FabricState state;
};
struct FabricInfoV2 {
  unsigned version = sizeof(FabricInfoV2) | 2U << 24;
  FabricInfo info{};
  unsigned health = 0;
};

enum Field : unsigned {
  nvlink_mbyte_per_s = 90,
  c2c_link_count = 170,
  c2c_link_active = 171,
  c2c_link_mbyte_per_s = 172
};
struct FieldValue {
  Field field;
  unsigned scope;
  int64_t timestamp;
  int64_t latency;
  int type;
  Status status;
  alignas(8) unsigned value;  // the start of a union; these fields are all unsigned
};

using EventSet = struct OpaqueEventSet*;
inline constexpr unsigned long long kXidCriticalError = 8;
inline constexpr Status kTimedOut = 10;
struct Event {
  Device device;
  unsigned long long type;
  unsigned long long data;
  unsigned gpu_instance;
  unsigned compute_instance;
};

}  // namespace weft::nvml
