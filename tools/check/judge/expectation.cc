#include "tools/check/judge/expectation.h"

#include <array>

#include "tools/check/judge/inventory.h"

namespace weft::checking {
namespace {

// Peers set the standard by their upper quartile, so that up to three quarters of the paths may be bad.
constexpr double kPeerQuantile = 0.76;
constexpr double kPayloadOfPort = 0.9;
constexpr int kMostRetests = 5;      // of a path whose processors keep getting in the way
constexpr double kMostTcpGbit = 25;  // above, TCP seldom fills a port without tuning
// With kSlow, GPU memory may be half as fast as host memory on the same NICs.
constexpr double kGpuOfHostMemory = 0.67;
// Latency is too high above so many times its peers', plus a margin for the scheduler.
constexpr double kLatencyFactor = 3;
constexpr double kRdmaMarginUs = 10;
constexpr double kTcpMarginUs = 500;
// Flows under load share their way unevenly even on a sound fabric.
constexpr double kLoadAllowance = 0.85;

}  // namespace

double Expected::share_of(double rate) const {
  if (rate >= value) return value > 0 ? rate / value : 1;
  return rate < limit() ? kSlow * rate / limit() : kSlow + (1 - kSlow) * (rate - limit()) / (value - limit());
}

int host_of(const Layout& layout, int rank) {
  const auto has_rank = [&](const HostSlot& host) { return std::ranges::binary_search(host.ranks, rank); };
  return static_cast<int>(std::ranges::find_if(layout.hosts, has_rank) - layout.hosts.begin());
}

Expectations::Expectations(const Layout& layout, const Measurements& measured, const Standards& standards)
    : layout_(layout), measured_(measured), standards_(standards), lost_(layout.hosts.size()) {
  for (const auto& [rank, account] : measured.lost) lost_[host_of(layout, rank)] = true;

  std::map<Class, std::array<std::vector<double>, 3>> samples;
  for (int rail = 0; rail < layout.rail_count(); ++rail) {
    std::vector<double> ceilings;
    // First readings, because a path that is measured alone has the advantage.
    for (const auto& [path, reading] : measured.rails[rail].pairs) {
      auto& [rates, latencies, loaded] = samples[class_of(rail, path)];
      if (reading.first_gbit_per_s == 0) continue;
      rates.push_back(reading.first_gbit_per_s);
      latencies.push_back(reading.latency_us);
      ceilings.push_back(reading.ceiling_gbit_per_s);
    }
    for (const auto& [path, reading] : measured.rails[rail].loaded)
      samples[class_of(rail, path)][2].push_back(reading.first_gbit_per_s);
    is_saturated_.push_back(std::isinf(quantile(ceilings, 0.51)));
    for (const int host : hosts_with_odd_mtu(layout.rails[rail])) explained_.insert({rail, host});
    for (int host = 0; host < layout.host_count(); ++host) {
      if (has_vanished(layout.hosts[host], layout.rails[rail].ends[host].device, standards))
        explained_.insert({rail, host});
    }
  }
  for (const auto& [key, lists] : samples) {
    peers_[key] = {quantile(lists[0], kPeerQuantile), quantile(lists[1], 0.5),
                   quantile(lists[2], kPeerQuantile)};
  }
}

Expectations::Class Expectations::class_of(int rail, Path path) const {
  const Rail& own = layout_.rails[rail];
  const std::string& fabric = layout_.hosts[path.from].nvlink_fabric;
  return {own.from_gpu, own.rdma, own.port_gbit_per_s.value_or(0),
          own.from_gpu && !fabric.empty() && fabric == layout_.hosts[path.to].nvlink_fabric};
}

std::optional<double> Expectations::port_rate(int rail) const {
  const std::optional<double> port = layout_.rails[rail].port_gbit_per_s;
  return port ? std::optional(*port * kPayloadOfPort) : std::nullopt;
}

bool Expectations::can_fill(int rail) const {
  const Rail& own = layout_.rails[rail];
  return !own.from_gpu && !is_saturated_[rail] &&
         (own.rdma || own.port_gbit_per_s.value_or(0) <= kMostTcpGbit);
}

Expected Expectations::stated(int rail, Path path) const {
  const Rail& own = layout_.rails[rail];
  const double slow = 1 - standards_.tolerance;
  Expected best{own.from_gpu ? 0 : standards_.gbit_per_s.value_or(0), "you expect", slow};
  const auto saved = [&](int host) {
    const auto found = standards_.saved_ends.find({layout_.hosts[host].name, own.ends[host].device});
    return found == standards_.saved_ends.end() ? Standards::Rates{} : found->second;
  };
  // A saved run does not say which pairs NVLink carried.
  if (!own.from_gpu || layout_.hosts[path.from].nvlink_fabric.empty())
    best.consider({std::min(saved(path.from).send, saved(path.to).receive), "the saved run had", slow});
  return best;
}

Expected Expectations::bandwidth(int rail, Path path) const {
  const Rail& own = layout_.rails[rail];
  const double peers = peers_.at(class_of(rail, path)).gbit_per_s;
  Expected best{peers, "like pairs reach"};
  if (can_fill(rail)) best.consider({port_rate(rail).value_or(0), "the ports promise"});
  // A standard that the processors keep every path from would hide the part that is slower still.
  const Expected wish = stated(rail, path);
  if (!is_saturated_[rail] || peers >= wish.limit()) best.consider(wish);
  if (own.carrier && own.rdma) {
    const auto carrier = peers_.find(class_of(*own.carrier, path));
    if (carrier != peers_.end())
      best.consider({carrier->second.gbit_per_s * kGpuOfHostMemory, "host memory promises"});
  }
  return best;
}

Expected Expectations::of(Metric metric, int rail, Path path) const {
  const Peers& peers = peers_.at(class_of(rail, path));
  if (metric == Metric::latency) return {peers.latency_us, "like pairs have"};
  if (metric == Metric::load) return {peers.loaded_gbit_per_s, "like pairs reach"};
  return bandwidth(rail, path);
}

const Reading& Expectations::reading_of(Metric metric, int rail, Path path) const {
  const RailResults& results = measured_.rails[rail];
  return (metric == Metric::load ? results.loaded : results.pairs).at(path);
}

double Expectations::measured(Metric metric, int rail, Path path) const {
  const Reading& reading = reading_of(metric, rail, path);
  return metric == Metric::latency     ? reading.latency_us
         : metric == Metric::integrity ? static_cast<double>(reading.wrong_bytes)
                                       : reading.gbit_per_s;
}

bool Expectations::is_explained(int rail, Path path) const {
  const int nics = layout_.rails[rail].carrier.value_or(rail);
  return explained_.contains({nics, path.from}) || explained_.contains({nics, path.to});
}

// Nothing for a path that cannot speak to the metric. `at_best` takes off what the processors may have cost.
std::optional<double> Expectations::share_of(Metric metric, int rail, Path path, bool at_best) const {
  const Reading& reading = reading_of(metric, rail, path);
  if (lost_[path.from] || lost_[path.to]) return std::nullopt;
  if (metric != Metric::integrity && is_explained(rail, path)) return std::nullopt;
  if (!reading.error.empty()) return metric == Metric::bandwidth ? std::optional(0.0) : std::nullopt;
  if (metric == Metric::integrity) return reading.wrong_bytes == 0 ? 1 : 0;
  const Expected expected = of(metric, rail, path);
  const double rate = at_best ? reading.ceiling_gbit_per_s : reading.gbit_per_s;
  if (metric == Metric::load) return rate / (expected.value * kLoadAllowance);
  if (metric == Metric::bandwidth) return expected.share_of(rate);
  if (reading.gbit_per_s < bandwidth(rail, path).limit()) return std::nullopt;  // it is blamed for that
  const double limit =
      kLatencyFactor * expected.value + (layout_.rails[rail].rdma ? kRdmaMarginUs : kTcpMarginUs);
  const double latency_us = at_best ? reading.least_latency_us : reading.latency_us;
  return latency_us > 0 ? kSlow * limit / latency_us : 1;
}

bool Expectations::is_cpu_bound(Metric metric, int rail, Path path) const {
  const Reading& reading = reading_of(metric, rail, path);
  const double limit = metric == Metric::bandwidth ? stated(rail, path).limit() : 0;
  if (reading.gbit_per_s < limit && reading.ceiling_gbit_per_s >= limit) return true;
  return share_of(metric, rail, path, false).value_or(1) < kSlow &&
         share_of(metric, rail, path, true) >= kSlow;
}

Blame Expectations::blame_on(Metric metric, int rail) const {
  const RailResults& results = measured_.rails[rail];
  std::vector<Evidence> evidence;
  for (const auto& [path, reading] : metric == Metric::load ? results.loaded : results.pairs) {
    const std::optional<double> share = share_of(metric, rail, path, false);
    // Noise spoils no data, and a device that did not open needs no second try.
    const bool is_certain = metric == Metric::integrity || reading.drops_large ||
                            !layout_.rails[rail].ends[path.from].fault.empty() ||
                            !layout_.rails[rail].ends[path.to].fault.empty();
    // What the processors may have caused confirms nothing, however often it is seen.
    const int retests = is_certain ? kCertain : is_cpu_bound(metric, rail, path) ? 0 : reading.retests;
    if (share) evidence.push_back({path, *share, retests});
  }
  std::vector<int> leaves;
  leaves.reserve(layout_.hosts.size());
  for (const Rail::End& end : layout_.rails[rail].ends) leaves.push_back(end.leaf);
  Blame result = blame(evidence, leaves);
  std::erase_if(result.wanted,
                [&](Path path) { return reading_of(metric, rail, path).retests >= kMostRetests; });
  if (metric == Metric::load) {
    std::erase_if(result.suspects, [](const Suspect& suspect) {
      return suspect.part != Suspect::Part::uplink || suspect.leaf == kUnknownLeaf;
    });
  }
  return result;
}

}  // namespace weft::checking
