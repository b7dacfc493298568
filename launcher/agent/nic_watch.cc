#include "launcher/agent/nic_watch.h"

#include "support/text.h"
#include "topology/discover/sysfs.h"

namespace weft::launcher {
namespace {

constexpr size_t kReportsKept = 3;
constexpr Seconds kReportLasts{4.5};
constexpr size_t kMostBacklogs = 8;
constexpr double kLeastBacklog = 0.02;
// TCP counts its time in whole ticks of the kernel, so a shorter one would prove too much.
constexpr double kLeastBusyShare = 0.05;

using Ends = std::tuple<std::string, std::string, std::string>;

Ends ends_of(const NetworkFlow& flow) { return {flow.device, flow.peer_host, flow.peer_device}; }

NetworkFlow without_counts(const NetworkFlow& flow) {
  return {.device = flow.device,
          .peer_host = flow.peer_host,
          .peer_device = flow.peer_device,
          .is_fetched = flow.is_fetched};
}

// Of flows that have run side by side, those between the same two NICs become one.
std::vector<NetworkFlow> merged(const std::vector<NetworkFlow>& flows) {
  std::map<Ends, size_t> places;
  std::vector<NetworkFlow> sums;
  for (const NetworkFlow& flow : flows) {
    const auto [place, is_new] = places.try_emplace(ends_of(flow), sums.size());
    if (is_new) sums.push_back(without_counts(flow));
    sums[place->second].add(flow);
  }
  return sums;
}

}  // namespace

NicWatch::Reading NicWatch::read_counters(const std::string& device) {
  const auto number = [](const sysfs::Path& file) {
    return to_integer<uint64_t>(sysfs::read(file)).value_or(0);
  };
  const size_t colon = device.find(':');
  if (colon == std::string::npos) {
    const sysfs::Path counters = sysfs::Path("/sys/class/net") / device / "statistics";
    return {Clock::now(), number(counters / "tx_bytes"), number(counters / "rx_bytes")};
  }
  const sysfs::Path port =
      sysfs::Path("/sys/class/infiniband") / device.substr(0, colon) / "ports" / device.substr(colon + 1);
  constexpr uint64_t kWord = 4;  // InfiniBand's unit
  Reading reading{Clock::now(), kWord * number(port / "counters/port_xmit_data"),
                  kWord * number(port / "counters/port_rcv_data")};
  for (const char* name : {"local_ack_timeout_err", "packet_seq_err", "roce_adp_retrans"})
    reading.retries += number(port / "hw_counters" / name);
  return reading;
}

void NicWatch::hear(int process, NetworkTraffic traffic) {
  if (!(traffic.seconds > 0)) return;
  traffic.flows = merged(traffic.flows);
  for (const NetworkFlow& flow : traffic.flows) {
    NicUsage& totals = devices_[flow.device].totals;
    totals.host = traffic.host;
    totals.name = flow.device;
    totals.sent_bytes += flow.sent_bytes;
    totals.received_bytes += flow.received_bytes;
    totals.retries += flow.retries;
    totals.failovers += flow.failovers;
  }
  std::deque<Heard>& reports = recent_[process];
  reports.push_front({Clock::now(), std::move(traffic)});
  if (reports.size() > kReportsKept) reports.pop_back();
}

std::vector<NetworkFlow> NicWatch::recent_flows() const {
  std::vector<NetworkFlow> flows;
  for (const auto& [process, reports] : recent_) {
    double seconds = 0;
    for (const Heard& heard : reports) seconds += heard.traffic.seconds;
    std::map<Ends, NetworkFlow> own;
    for (const Heard& heard : reports) {
      for (const NetworkFlow& flow : heard.traffic.flows) {
        NetworkFlow& sum = own.try_emplace(ends_of(flow), without_counts(flow)).first->second;
        sum.sent_bytes += static_cast<uint64_t>(static_cast<double>(flow.sent_bytes) / seconds);
        sum.received_bytes += static_cast<uint64_t>(static_cast<double>(flow.received_bytes) / seconds);
        sum.busy_seconds += flow.busy_seconds / seconds;
        sum.backlog_seconds += flow.backlog_seconds / seconds;
      }
    }
    for (auto& [ends, flow] : own) flows.push_back(std::move(flow));
  }
  return merged(flows);
}

void NicWatch::sample() {
  for (auto& [process, reports] : recent_)
    std::erase_if(reports, [](const Heard& heard) { return Clock::now() - heard.at > kReportLasts; });
  std::map<std::string, NetworkFlow> sums;
  for (NetworkFlow& flow : recent_flows()) {
    if (flow.is_fetched) flow.sent_bytes = flow.received_bytes;
    sums[flow.device].add(flow);
  }
  for (auto& [name, device] : devices_) {
    const NetworkFlow& sum = sums[name];
    NicUsage& totals = device.totals;
    totals.proven_rate = std::max(totals.proven_rate, static_cast<double>(sum.sent_bytes) /
                                                          std::clamp(sum.busy_seconds, kLeastBusyShare, 1.0));
    const Reading reading = read_counters(name);
    if (!device.readings.empty() && reading.retries > device.readings.front().retries)
      totals.retries += reading.retries - device.readings.front().retries;
    device.readings.push_front(reading);
    if (device.readings.size() > kReportsKept + 1) device.readings.pop_back();
  }
}

std::vector<NicUsage> NicWatch::report() const {
  std::map<std::string, NicUsage> nics;
  for (const auto& [name, device] : devices_) nics[name] = device.totals;
  for (const NetworkFlow& flow : recent_flows()) {
    NicUsage& nic = nics[flow.device];
    nic.send_rate += static_cast<double>(flow.sent_bytes);
    nic.receive_rate += static_cast<double>(flow.received_bytes);
    if (flow.backlog_seconds >= kLeastBacklog)
      nic.backlogs.push_back({flow.peer_host, flow.peer_device, flow.is_fetched, flow.backlog_seconds});
  }
  std::vector<NicUsage> list;
  for (auto& [name, nic] : nics) {
    if (const std::deque<Reading>& readings = devices_.at(name).readings; readings.size() > 1) {
      const auto rate_of = [&](uint64_t Reading::* counter) {
        const uint64_t now = readings.front().*counter;
        return static_cast<double>(now - std::min(now, readings.back().*counter)) /
               Seconds(readings.front().at - readings.back().at).count();
      };
      nic.send_rate = std::max(nic.send_rate, rate_of(&Reading::sent));
      nic.receive_rate = std::max(nic.receive_rate, rate_of(&Reading::received));
    }
    std::ranges::sort(nic.backlogs, std::greater(), &Backlog::share);
    nic.backlogs.resize(std::min(nic.backlogs.size(), kMostBacklogs));
    list.push_back(std::move(nic));
  }
  return list;
}

}  // namespace weft::launcher
