#include <array>

#include "support/text.h"
#include "tools/check/probe/probes.h"
#include "topology/discover/nvml.h"
#include "topology/discover/sysfs.h"

namespace weft::checking {
namespace {

struct Source {
  std::string_view file;
  bool is_fault;
};

// The check itself congests the network, so drops, retries and pauses are only listed.
constexpr auto kPortCounters = std::to_array<Source>({{"counters/symbol_error", true},
                                                      {"counters/port_rcv_errors", true},
                                                      {"counters/link_downed", true},
                                                      {"counters/link_error_recovery", true},
                                                      {"counters/local_link_integrity_errors", true},
                                                      {"counters/port_xmit_discards", false},
                                                      {"counters/port_xmit_wait", false},
                                                      {"hw_counters/np_cnp_sent", false},
                                                      {"hw_counters/rp_cnp_handled", false},
                                                      {"hw_counters/np_ecn_marked_roce_packets", false},
                                                      {"hw_counters/out_of_sequence", false},
                                                      {"hw_counters/packet_seq_err", false},
                                                      {"hw_counters/local_ack_timeout_err", false}});
constexpr auto kInterfaceCounters = std::to_array<Source>({{"statistics/rx_crc_errors", true},
                                                           {"statistics/rx_frame_errors", true},
                                                           {"carrier_down_count", true},
                                                           {"statistics/rx_missed_errors", false}});
constexpr auto kMemoryCounters = std::to_array<Source>({{"ue_count", true}, {"ce_count", false}});

struct Count {
  std::string device;
  std::string name;
  std::optional<uint64_t> value;
  bool is_fault;
};

std::vector<Count> read_all(const sysfs::Path& root) {
  std::vector<Count> counts;
  const auto read = [&](const std::string& device, const sysfs::Path& folder, const auto& sources) {
    for (const auto& [file, is_fault] : sources) {
      counts.push_back(
          {device, sysfs::Path(file).filename(), to_integer<uint64_t>(sysfs::read(folder / file)), is_fault});
    }
  };
  const sysfs::Path adapters = root / "sys/class/infiniband";
  for (const std::string& adapter : sysfs::list(adapters)) {
    for (const std::string& port : sysfs::list(adapters / adapter / "ports"))
      read(fmt::format("{}:{}", adapter, port), adapters / adapter / "ports" / port, kPortCounters);
  }
  for (const std::string& interface : sysfs::list(root / "sys/class/net")) {
    // Containers' interfaces come and go.
    const sysfs::Path folder = root / "sys/class/net" / interface;
    if (sysfs::exists(folder / "device")) read(interface, folder, kInterfaceCounters);
  }
  const sysfs::Path controllers = root / "sys/devices/system/edac/mc";
  for (const std::string& name : sysfs::list(controllers))
    read("memory " + name, controllers / name, kMemoryCounters);
  try {
    for (const GpuErrors& gpu : query_gpu_errors()) {
      const std::string name = fmt::format("GPU{}", gpu.index);
      counts.insert(counts.end(), {{name, "uncorrected_ecc", gpu.uncorrected, true},
                                   {name, "corrected_ecc", gpu.corrected, false},
                                   {name, "pcie_replays", gpu.pcie_replays, false}});
    }
  } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the topology's notes tell of a missing driver
  }
  return counts;
}

}  // namespace

std::string Counters::rise() {
  std::string lines;
  for (const auto& [device, name, value, is_fault] : read_all(root_)) {
    if (!value) continue;
    const std::string key = fmt::format("{}\t{}", printable(device), name);
    const uint64_t first = first_.try_emplace(key, *value).first->second;
    if (*value > first) lines += fmt::format("{}\t{}\t{:d}\n", key, *value - first, is_fault);
  }
  return lines;
}

}  // namespace weft::checking
