#include "transport/network/routes/devices.h"

#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "support/socket/tcp.h"
#include "support/text.h"
#include "topology/discover/sysfs.h"
#include "topology/model/notation.h"
#include "transport/network/network_links.h"

namespace weft::network {
namespace {

namespace fs = std::filesystem;

// Each is tried, in the end, for a peer that does not answer.
constexpr size_t kMostInterfaces = 64;
constexpr std::string_view kAmazon = "0x1d0f";  // the vendor of EFA

// UCX's lists: "a,b" allows only these, and "^a,b" all but these.
struct UserList {
  explicit UserList(const char* variable) {
    const char* const value = std::getenv(variable);
    std::string_view text = value != nullptr ? value : "all";
    negated = text.starts_with('^');
    for (const std::string_view item : split(text.substr(negated), ", \\")) items.emplace_back(item);
  }

  bool has(const char* pattern) const {
    return std::ranges::any_of(items,
                               [&](const auto& item) { return ::fnmatch(pattern, item.c_str(), 0) == 0; });
  }

  bool negated = false;
  std::vector<std::string> items;
};

// "mlx5_0" stands for all its ports, and "eth0" for its aliases.
bool names(const std::vector<std::string>& patterns, const std::string& device) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), device.c_str(), 0) == 0 || device.starts_with(pattern + ':');
  });
}

bool user_allows_device(const std::string& name) {
  const UserList devices("UCX_NET_DEVICES");
  return (devices.has("all") || names(devices.items, name)) != devices.negated;
}

bool user_allows_transport(bool rdma) {
  const UserList transports("UCX_TLS");
  if (transports.negated) return !transports.has(rdma ? "ib" : "tcp");
  if (transports.has("all")) return true;
  if (!rdma) return transports.has("tcp");
  return std::ranges::any_of(std::array{"ib", "rc*", "dc*", "ud*", "srd"},
                             [&](const char* pattern) { return transports.has(pattern); });
}

bool is_chosen(const NetworkOptions& options, const std::string& device) {
  return user_allows_device(device) && (options.only_device.empty() || device == options.only_device);
}

std::vector<Interface> all_interfaces() {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) fail_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, ::freeifaddrs);

  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const std::optional<IpAddress> address = IpAddress::of(entry->ifa_addr);
    if (!address || address->is_link_local_v6()) continue;
    const bool is_loopback = (entry->ifa_flags & IFF_LOOPBACK) != 0;
    const bool has_carrier = (entry->ifa_flags & IFF_RUNNING) != 0;
    if (is_loopback && !has_carrier) continue;
    const std::string name(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));  // without an alias's label
    const int megabits = to_integer(sysfs::read(fs::path("/sys/class/net") / name / "speed")).value_or(0);
    interfaces.push_back({.name = name,
                          .address = *address,
                          .mask = IpAddress::of(entry->ifa_netmask).value_or(IpAddress{}),
                          .megabits = std::max(megabits, 0),
                          // Routed fabrics give a host's own address to that interface.
                          .is_loopback = is_loopback && weft::is_loopback(address->text()),
                          .has_carrier = has_carrier});
  }
  std::ranges::stable_sort(interfaces, [](const Interface& a, const Interface& b) {
    const auto merit = [](const Interface& one) {
      return std::tuple(!one.is_loopback, !one.has_carrier, -one.megabits, !one.address.is_v4());
    };
    return merit(a) != merit(b) ? merit(a) < merit(b) : natural_less(a.name, b.name);
  });
  return interfaces;
}

// UCX takes the first GID of the best kind, which on a port with IPv6 alone is the link-local one.
std::optional<int> routable_gid(const fs::path& port) {
  std::optional<std::pair<bool, int>> best;
  for (const std::string& index : sysfs::list(port / "gids")) {
    IpAddress gid;
    if (sysfs::read(port / "gid_attrs/types" / index) != "RoCE v2" ||
        ::inet_pton(AF_INET6, sysfs::read(port / "gids" / index).c_str(), gid.bytes.data()) != 1 ||
        gid == IpAddress{} || gid.is_link_local_v6())
      continue;
    const std::pair merit(!gid.is_v4(), to_integer(index).value_or(0));
    best = std::min(best.value_or(merit), merit);
  }
  return best ? std::optional(best->second) : std::nullopt;
}

std::string rdma_fault(const fs::path& root, const fs::path& adapter, const fs::path& port) {
  const std::string state = sysfs::read(port / "state");  // "4: ACTIVE"
  if (!state.ends_with(" ACTIVE")) return fmt::format("its port's state is '{}'", state);
  const fs::path all_verbs = root / "sys/class/infiniband_verbs";
  for (const std::string& verbs : sysfs::list(all_verbs)) {
    if (sysfs::read(all_verbs / verbs / "ibdev") != adapter.filename().string()) continue;
    const fs::path node = root / "dev/infiniband" / verbs;
    if (::access(node.c_str(), R_OK | W_OK) == 0) return {};
    return fmt::format("cannot open {}: {}; a container must be given that device", node.string(),
                       std::strerror(errno));
  }
  return "it has no verbs device; load the ib_uverbs module";
}

std::vector<UcxPort> rdma_ports(const fs::path& root) {
  std::vector<UcxPort> ports;
  for (const std::string& name : sysfs::list(root / "sys/class/infiniband")) {
    const fs::path adapter = root / "sys/class/infiniband" / name;
    for (const std::string& number : sysfs::list(adapter / "ports")) {
      const fs::path port = adapter / "ports" / number;
      const double gigabits = leading_rate(sysfs::read(port / "rate")).value_or(0);
      ports.push_back({.name = fmt::format("{}:{}", name, number),
                       .megabits = static_cast<int>(gigabits * 1000),
                       .fault = rdma_fault(root, adapter, port),
                       .is_soft_roce = !sysfs::read(adapter / "parent").empty(),
                       .has_events = sysfs::read(adapter / "device/vendor") != kAmazon,
                       .gid_index = routable_gid(port)});
    }
  }
  return ports;
}

}  // namespace

void deal_ports(const NetworkOptions& options, std::vector<UcxPort>& ports) {
  const auto merit = [](const UcxPort& port) {
    return std::tuple(port.fault.empty(), port.is_near, port.megabits);
  };
  if (ports.empty()) return;
  const auto best = merit(std::ranges::max(ports, {}, merit));
  const size_t equals = std::ranges::count(ports, best, merit);
  size_t index = 0;
  for (UcxPort& port : ports)
    port.is_own = merit(port) == best && is_dealt(options, index++, equals) && port.fault.empty();
}

std::vector<Interface> ip_interfaces(const NetworkOptions& options) {
  std::vector<Interface> interfaces = all_interfaces();
  const auto is_left_out = [&](const Interface& one) { return !is_chosen(options, one.name); };
  const bool has_choice = !std::ranges::all_of(interfaces, is_left_out);
  if (has_choice) std::erase_if(interfaces, is_left_out);
  interfaces.resize(std::min(interfaces.size(), kMostInterfaces));
  for (Interface& one : interfaces)
    one.carries_data = has_choice && user_allows_transport(false) && !options.ucx_tcp;
  return interfaces;
}

std::vector<UcxPort> ucx_ports(const NetworkOptions& options) {
  std::vector<UcxPort> ports;
  if (options.allow_rdma && user_allows_transport(true)) ports = rdma_ports(options.system_root);
  std::erase_if(ports, [&](const UcxPort& port) { return !is_chosen(options, port.name); });
  if (options.ucx_tcp && ports.empty() && user_allows_transport(false)) {
    std::vector<Interface> interfaces = ip_interfaces(options);
    if (!std::ranges::all_of(interfaces, &Interface::is_loopback))
      std::erase_if(interfaces, [](const Interface& one) { return one.is_loopback; });
    for (const Interface& one : interfaces) {
      if (one.has_carrier && is_chosen(options, one.name) &&
          std::ranges::count(ports, one.name, &UcxPort::name) == 0)
        ports.push_back({.name = one.name, .megabits = one.megabits, .is_rdma = false});
    }
  }
  std::ranges::sort(ports, natural_less, &UcxPort::name);
  for (UcxPort& port : ports) port.is_near = is_near(options, port.name);
  deal_ports(options, ports);
  return ports;
}

bool is_near(const NetworkOptions& options, const std::string& device) {
  return names(options.near_devices, device);
}

bool is_dealt(const NetworkOptions& options, size_t index, size_t count) {
  const size_t hands = std::min<size_t>(options.sharers, count);
  return index % hands == options.turn % hands;
}

std::string interface_fault(const std::string& name) {
  const auto works = [&](const Interface& one) { return one.name == name && one.has_carrier; };
  return std::ranges::any_of(all_interfaces(), works) ? "" : "its link is down";
}

std::string user_limits() {
  std::string text;
  for (const char* variable : {"UCX_NET_DEVICES", "UCX_TLS"}) {
    if (const char* value = std::getenv(variable)) text += fmt::format(" {}={}", variable, value);
  }
  return text.empty() ? "" : " with" + text;
}

}  // namespace weft::network

bool weft::NetworkLinks::user_allows(const std::string& device, bool rdma) {
  return network::user_allows_device(device) && network::user_allows_transport(rdma);
}
