#include "transport/network/ucx/local_endpoint.h"

#include <algorithm>
#include <cstdlib>

#include "support/signals_blocked.h"
#include "support/text.h"

namespace weft::network {
namespace {

// Each costs a worker and a share of the address. Enough for loopback and eight rails, with some to spare.
constexpr size_t kMaxIpNics = 12;

// How long Linux retries bytes that are in flight (tcp_retries2).
constexpr Seconds kKernelPatience{15 * 60};

std::string faults_of(const std::vector<Device>& devices) {
  std::vector<std::string> faults;
  for (const Device& device : devices) {
    if (!device.fault.empty()) faults.push_back(fmt::format("{}: {}", device.name, device.fault));
  }
  return join(faults, "; ");
}

std::string user_limits() {
  std::string text;
  for (const char* variable : {"UCX_NET_DEVICES", "UCX_TLS"}) {
    if (const char* value = std::getenv(variable)) text += fmt::format(" {}={}", variable, value);
  }
  return text.empty() ? "" : " with" + text;
}

}  // namespace

LocalEndpoint::LocalEndpoint(const NetworkOptions& options)
    : rank(options.rank),
      local_rank(options.local_rank),
      host_timeout(options.host_timeout),
      reports_silence(options.reports_silence) {
  Ucx::get();                    // its absence is no device's fault
  const SignalsBlocked blocked;  // UCX starts a thread

  std::vector<Device> tried = ip_devices(options);
  for (Device& device : tried) {
    if (nics.size() < kMaxIpNics) try_to_open(device);
  }
  const std::string ip_faults = faults_of(tried);
  std::vector<Device> ports = rdma_devices(options);
  for (Device& port : ports)
    port.has_second_path = !nics.empty() || !options.only_device.empty() || reports_silence;
  open_rdma(ports);
  nic_in_use.resize(nics.size());
  for (const auto& nic : nics) {
    for (const std::string& remark : nic->worker().remarks()) {
      // Weft's own setting, on an adapter without reliable connections.
      if (remark.starts_with("invalid configuration: RC_TIMEOUT")) continue;
      // UCX looks for these once, when the TCP NICs have opened and RDMA's settings are still unread.
      if (ports.empty() || !remark.starts_with("unused env")) warn_once("UCX: " + remark);
    }
  }

  if (nics.empty()) {
    tried.insert(tried.end(), ports.begin(), ports.end());
    fail(ErrorCode::unsupported, "this job spans hosts, but no network device can be used{}{}", user_limits(),
         tried.empty() ? "" : ": " + faults_of(tried));
  }
  if (!ip_faults.empty()) warn_once("some interfaces cannot be used. " + ip_faults);
  if (ports.empty()) return;
  if (devices.back().medium != Medium::rdma) {
    warn_once(fmt::format(
        "using TCP, which is slower, because no RDMA device can be used. {}. UCX_TLS=tcp silences this",
        faults_of(ports)));
    return;
  }
  // Unused ports that are down are common, and no news.
  std::erase_if(ports, [](const Device& port) { return !port.preferred || port.fault.empty(); });
  if (!ports.empty())
    warn_once(fmt::format("using {}, because a nearer device cannot be used. {}", devices.back().name,
                          faults_of(ports)));
}

// An RDMA worker takes tens of megabytes, so a rank has one: on all its nearest ports, or on the first that
// opens.
void LocalEndpoint::open_rdma(std::vector<Device>& ports) {
  std::vector<std::string> nearest;
  for (const Device& port : ports) {
    if (port.preferred && port.fault.empty()) nearest.push_back(port.name);
  }
  if (nearest.size() > 1) {
    Device all = ports.front();
    all.name = join(nearest, ",");
    if (try_to_open(all)) return;
  }
  for (Device& port : ports) {
    if (port.fault.empty() && try_to_open(port)) return;
  }
}

bool LocalEndpoint::try_to_open(Device& device) {
  // RDMA's retries are few, so more patience also means a longer wait after one lost packet.
  const bool outlasts_host = reports_silence && device.medium != Medium::rdma;
  device.patience = outlasts_host ? std::max(host_timeout, kKernelPatience) : host_timeout;
  try {
    auto nic = std::make_unique<NicWorker>(device, pool);
    net_address.nics.push_back({device.medium, device.megabits, device.address, nic->worker().address()});
    nics.push_back(std::move(nic));
    devices.push_back(device);
    return true;
  } catch (const Failure& failure) {
    device.fault = failure.what();
    return false;
  }
}

}  // namespace weft::network
