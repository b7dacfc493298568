#include "tools/check/probe/counters.h"

#include <array>
#include <cmath>

#include "support/text.h"
#include "topology/model/notation.h"

namespace weft::checking {
namespace {

using Kind = Count::Kind;

// What the InfiniBand specification allows a link.
constexpr double kBitErrorRate = 1e-12;
constexpr double kGbitOfUnknownPort = 100;
// InfiniBand's error counters stop at their highest value.
constexpr uint64_t kHighest16 = 0xffff;
constexpr uint64_t kHighest8 = 0xff;
constexpr uint64_t kHighest4 = 0xf;

struct Source {
  std::string_view file;
  Kind kind = Kind::listed;
  std::optional<uint64_t> highest;
};

// The check itself congests the network, so drops, retries and pauses are only listed.
constexpr auto kPortCounters =
    std::to_array<Source>({{"counters/symbol_error", Kind::bit_errors, kHighest16},
                           {"counters/port_rcv_errors", Kind::bit_errors, kHighest16},
                           {"counters/link_downed", Kind::fault, kHighest8},
                           {"counters/link_error_recovery", Kind::fault, kHighest8},
                           {"counters/local_link_integrity_errors", Kind::fault, kHighest4},
                           {"counters/port_xmit_discards"},
                           {"counters/port_xmit_wait"},
                           {"hw_counters/np_cnp_sent"},
                           {"hw_counters/rp_cnp_handled"},
                           {"hw_counters/np_ecn_marked_roce_packets"},
                           {"hw_counters/out_of_sequence"},
                           {"hw_counters/packet_seq_err"},
                           {"hw_counters/local_ack_timeout_err"}});
constexpr auto kInterfaceCounters = std::to_array<Source>({{"statistics/rx_crc_errors", Kind::bit_errors},
                                                           {"statistics/rx_frame_errors", Kind::bit_errors},
                                                           {"carrier_down_count", Kind::fault},
                                                           {"statistics/rx_missed_errors"}});
constexpr auto kMemoryCounters = std::to_array<Source>({{"ue_count", Kind::fault}, {"ce_count"}});

// Errors come at random, so a short check must see clearly more than its share: three standard deviations,
// and a few.
bool exceeds(uint64_t errors, double allowed) {
  return static_cast<double>(errors) > allowed + 3 * std::sqrt(allowed) + 2;
}

}  // namespace

std::vector<Count> read_counters(const sysfs::Path& root) {
  std::vector<Count> counts;
  const auto read = [&](const std::string& device, const sysfs::Path& folder, const auto& sources,
                        std::optional<double> gbit_per_s) {
    for (const auto& [file, kind, highest] : sources) {
      const std::optional<uint64_t> value = to_integer<uint64_t>(sysfs::read(folder / file));
      counts.push_back(
          {printable(device), sysfs::Path(file).filename(), value, kind, gbit_per_s, value == highest});
    }
  };
  const sysfs::Path adapters = root / "sys/class/infiniband";
  for (const std::string& adapter : sysfs::list(adapters)) {
    for (const std::string& port : sysfs::list(adapters / adapter / "ports")) {
      const sysfs::Path folder = adapters / adapter / "ports" / port;
      read(fmt::format("{}:{}", adapter, port), folder, kPortCounters,
           leading_rate(sysfs::read(folder / "rate")));
    }
  }
  for (const std::string& interface : sysfs::list(root / "sys/class/net")) {
    // Containers' interfaces come and go.
    const sysfs::Path folder = root / "sys/class/net" / interface;
    if (!sysfs::exists(folder / "device")) continue;
    const std::optional<double> mbit = leading_rate(sysfs::read(folder / "speed"));
    read(interface, folder, kInterfaceCounters, mbit ? std::optional(*mbit / 1000) : std::nullopt);
  }
  const sysfs::Path controllers = root / "sys/devices/system/edac/mc";
  for (const std::string& name : sysfs::list(controllers))
    read("memory " + name, controllers / name, kMemoryCounters, std::nullopt);
  return counts;
}

std::vector<CounterRise> CounterHistory::add(const std::vector<Count>& counts, Clock::time_point now) {
  std::vector<CounterRise> rises;
  for (const Count& count : counts) {
    if (!count.value) continue;
    const Sample sample{*count.value, now};
    auto& [last, total] =
        records_.try_emplace({count.device, count.name}, Record{sample, {count.device, count.name}})
            .first->second;
    // One that has fallen was cleared meanwhile.
    const uint64_t rise = sample.value - (sample.value < last.value ? 0 : last.value);
    total.rise += rise;
    total.is_saturated = count.is_saturated;
    if (count.kind == Kind::bit_errors) {
      const double allowed = kBitErrorRate * 1e9 * count.port_gbit_per_s.value_or(kGbitOfUnknownPort) *
                             Seconds(now - last.time).count();
      total.allowed = total.allowed.value_or(0) + allowed;
      // The hours of a burn-in must not thin out a burst.
      total.is_fault |= exceeds(rise, allowed) || exceeds(total.rise, *total.allowed);
    }
    total.is_fault |= count.kind == Kind::fault && rise > 0;
    last = sample;
    if (total.rise > 0 || total.is_saturated) rises.push_back(total);
  }
  return rises;
}

}  // namespace weft::checking
