// What a host's drivers and /sys say of it. What cannot be read is left out.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/codec.h"

namespace weft::checking {

// Since the check began.
struct CounterRise {
  std::string device;
  std::string name;
  uint64_t rise = 0;
  bool is_fault = false;          // congestion, corrected errors and a few bit errors are not
  std::optional<double> allowed;  // for bit errors: how many a sound link may have in that time
  bool is_saturated = false;      // it cannot rise any further

  WEFT_FIELDS(CounterRise, device, name, rise, is_fault, allowed, is_saturated)
};

struct RemappedRows {
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned is_pending = 0;
  unsigned has_failed = 0;
};

struct GpuHealth {
  std::string name;  // "GPU3"
  std::string bus_id;
  std::string fault;                // why the driver cannot reach it
  std::optional<unsigned> celsius;  // the highest so far
  std::optional<unsigned> max_celsius;
  std::map<uint64_t, int> throttled;  // for each nvml::ClocksEvent, the most samples in a row that showed it
  std::optional<RemappedRows> rows;
  uint64_t alarms = 0;  // samples in which it was too hot, or throttled by more than its power cap

  WEFT_FIELDS(GpuHealth, name, bus_id, fault, celsius, max_celsius, throttled, rows, alarms)
};

// By component, such as "kernel". Like devices of one host that differ have their versions joined.
using Versions = std::map<std::string, std::string>;

// Needs no driver.
struct PciFacts {
  std::map<std::string, std::string> gpu_drivers;  // of NVIDIA's GPUs, by bus id; empty if none is bound
  bool has_device_files = false;                   // NVIDIA's, which a container without GPUs lacks
  std::vector<std::string> acs_ports;              // switch ports that send peers' traffic through the CPU
  bool is_acs_hidden = false;                      // only root may read it

  WEFT_FIELDS(PciFacts, gpu_drivers, has_device_files, acs_ports, is_acs_hidden)
};

struct HostHealth {
  std::vector<CounterRise> counters;
  std::vector<GpuHealth> gpus;
  PciFacts pci;
  Versions versions;
  std::string error;  // why nothing could be read

  WEFT_FIELDS(HostHealth, counters, gpus, pci, versions)
};

}  // namespace weft::checking
