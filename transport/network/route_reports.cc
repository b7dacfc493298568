// What PeerRoutes says of its routes.
#include <algorithm>

#include "support/text.h"
#include "transport/network/local_endpoint.h"
#include "transport/network/peer_routes.h"

namespace weft::network {
namespace {

// A socket that has merely broken is back sooner than this.
constexpr Seconds kWorthReporting{0.3};
constexpr Seconds kLongFirstContact{5};

}  // namespace

std::string PeerRoutes::local_device(RouteEnds ends) const {
  return ends.is_ucx ? local_.ports.at(ends.local).name : local_.address.interfaces[ends.local].name;
}

std::string PeerRoutes::remote_device(RouteEnds ends) const {
  if (ends.is_ucx && their_ports_) return their_ports_->at(ends.remote).name;
  const Interface& interface = theirs_.interfaces[ends.remote];
  return fmt::format("{}, {}", interface.name, interface.address.text());
}

std::string PeerRoutes::transport_of(RouteEnds ends) const {
  const char* const kind = !ends.is_ucx ? "tcp" : local_.ports.at(ends.local).is_rdma ? "rdma" : "UCX's tcp";
  return fmt::format("{} on {}", kind, local_device(ends));
}

std::string PeerRoutes::name_of(const Route& route) const {
  return fmt::format("the link between {} ({}) and {} ({})", local_.address.host, local_device(route.ends),
                     theirs_.host, remote_device(route.ends));
}

std::string PeerRoutes::describe() const {
  std::vector<std::string> parts;
  for (const Path* const path : carriers_) {
    std::string part = transport_of(routes_[path->route].ends);
    if (std::ranges::count(parts, part) == 0) parts.push_back(std::move(part));
  }
  return join(parts, ", ");
}

std::string PeerRoutes::damaged_link() const {
  return name_of(std::ranges::max(routes_, {}, &Route::damages));
}

std::string PeerRoutes::account() const {
  const auto list = [](const NetAddress& host) {
    std::vector<std::string> parts;
    for (const Interface& one : host.interfaces) {
      if (!one.is_loopback) parts.push_back(fmt::format("{} on {}", one.address.text(), one.name));
    }
    return parts.empty() ? "only loopback" : join(parts, ", ");
  };
  if (routes_.empty()) {
    return fmt::format("none of its addresses ({}) can be reached from those of {} ({})", list(theirs_),
                       local_.address.host, list(local_.address));
  }
  std::vector<std::string> parts;
  for (const Route& route : routes_) {
    if (route.up > 0 || (route.failures == 0 && route.pending == 0)) continue;
    parts.push_back(fmt::format("from {} to {}: {}", local_device(route.ends), remote_device(route.ends),
                                route.failures == 0 ? "no answer" : route.fault.text));
  }
  if (parts.empty()) return "the two have no kind of device in common that UCX_TLS and UCX_NET_DEVICES allow";
  return fmt::format("{} ({})", has_worked_ ? "the connection broke" : "it has ended or cannot be reached",
                     join(parts, "; "));
}

// A tick that is overdue has had nobody to move the bytes before it.
void PeerRoutes::gauge(Seconds since_last) {
  const bool was_attended = since_last < 2 * LocalEndpoint::kTick;
  for (const auto& path : paths_) {
    NetworkFlow& flow = path->flow;
    const uint64_t bytes = flow.sent_bytes + flow.received_bytes;
    if (!path->is_up() || (std::exchange(path->bytes_gauged, bytes) == bytes && !path->was_backlogged))
      continue;
    const Path::Gauge gauge = path->gauge();
    flow.retries += gauge.retries;
    flow.busy_seconds += gauge.busy.count();
    if (gauge.is_backlogged && was_attended) flow.backlog_seconds += std::min(gauge.busy, since_last).count();
    path->was_backlogged = gauge.is_backlogged;
  }
}

void PeerRoutes::report_flows(std::vector<NetworkFlow>& flows) {
  for (const auto& path : paths_) routes_[path->route].flow.add(std::exchange(path->flow, {}));
  for (Route& route : routes_) {
    NetworkFlow flow = std::exchange(route.flow, {});
    if (flow.sent_bytes + flow.received_bytes + flow.retries + flow.failovers == 0 &&
        flow.backlog_seconds == 0)
      continue;
    flow.device = local_device(route.ends);
    flow.peer_host = theirs_.host;
    flow.peer_device =
        route.ends.is_ucx ? remote_device(route.ends) : theirs_.interfaces[route.ends.remote].name;
    flow.is_fetched = route.ends.is_ucx;
    flows.push_back(std::move(flow));
  }
}

void PeerRoutes::report() {
  if (!has_worked_ && outage() > kLongFirstContact && !std::exchange(is_outage_reported_, true)) {
    local_.warnings.give("reach " + theirs_.host, fmt::format("{} is still trying to reach a rank on {}: {}",
                                                              local_.address.host, theirs_.host, account()));
  }
  is_settled_ &= !carriers_.empty();
  if (!carriers_.empty() && local_.options.logs_routes) {
    const std::string line =
        fmt::format("info: {} reaches {} by {}", local_.address.host, theirs_.host, describe());
    if (std::exchange(local_.logged_routes[theirs_.host], line) != line) log_line(line);
  }
  if (carriers_.empty()) return;
  static std::atomic_flag has_said_so;
  if (local_.ucx && their_ports_ && std::ranges::none_of(*their_ports_, &UcxPort::is_own) &&
      !has_said_so.test_and_set()) {
    warn("using TCP, which is slower, from {} to {}: a rank there has no usable RDMA device",
         local_.address.host, theirs_.host);
  }
  for (Route& route : routes_) {
    if (route.is_own && route.carries_data) report(route);
  }
}

void PeerRoutes::report(Route& route) {
  if (route.up > 0) {
    if (std::exchange(route.is_reported, false))
      local_.warnings.give("back " + name_of(route), name_of(route) + " works again");
    return;
  }
  if (route.is_reported || route.failures == 0 || route.since_failure.waited() < kWorthReporting) return;
  const RouteEnds instead = routes_[carriers_.front()->route].ends;
  // Its NICs work, at other addresses.
  if (!instead.is_ucx && !route.ends.is_ucx && local_device(instead) == local_device(route.ends) &&
      theirs_.interfaces[instead.remote].name == theirs_.interfaces[route.ends.remote].name)
    return;
  route.is_reported = true;
  route.flow.failovers += route.has_worked;
  if (route.ends.is_ucx && !route.has_worked &&
      instead == RouteEnds{true, route.ends.local, route.ends.local})
    local_.unjoined_rails.insert(route.ends);

  const std::string own_fault = route.ends.is_ucx ? "" : interface_fault(local_device(route.ends));
  const std::string what = own_fault.empty()
                               ? name_of(route)
                               : fmt::format("{} on {}", local_device(route.ends), local_.address.host);
  local_.warnings.give(what, fmt::format("{} does not work: {}. Its traffic goes by {} until it does", what,
                                         own_fault.empty() ? route.fault.text : own_fault, describe()));
}

}  // namespace weft::network
