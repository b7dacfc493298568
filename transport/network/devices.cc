#include "transport/network/devices.h"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "support/text.h"
#include "topology/model/notation.h"

namespace weft::network {
namespace {

namespace fs = std::filesystem;

// Empty if it cannot be read, as many of sysfs's files cannot on some devices.
std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

std::vector<fs::path> entries(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator(folder, absent), {}};
}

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

// "mlx5_0" stands for all its ports.
bool names(const std::vector<std::string>& patterns, const std::string& device) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), device.c_str(), 0) == 0 || device.starts_with(pattern + ':');
  });
}

bool user_allows(const Device& device) {
  const UserList devices("UCX_NET_DEVICES");
  if ((devices.has("all") || names(devices.items, device.name)) == devices.negated) return false;

  const UserList transports("UCX_TLS");
  if (transports.negated) return !transports.has(device.medium == Medium::rdma ? "ib" : "tcp");
  if (transports.has("all")) return true;
  if (device.medium != Medium::rdma) return transports.has("tcp");
  return std::ranges::any_of(std::array{"ib", "rc*", "dc*", "ud*", "srd"},
                             [&](const char* pattern) { return transports.has(pattern); });
}

auto merit(const Device& device) {
  return std::tuple(!device.fault.empty(), device.medium, !device.preferred, -device.megabits);
}

void filter_and_sort(std::vector<Device>& devices, const NetworkOptions& options) {
  std::erase_if(devices, [&](const Device& device) {
    return !user_allows(device) || (device.medium == Medium::rdma && !options.allow_rdma) ||
           (!options.only_device.empty() && device.name != options.only_device);
  });
  for (Device& device : devices) device.preferred = names(options.preferred_devices, device.name);
  std::ranges::sort(devices, [](const Device& a, const Device& b) {
    return merit(a) != merit(b) ? merit(a) < merit(b) : natural_less(a.name, b.name);
  });
}

std::string rdma_fault(const fs::path& root, const fs::path& adapter, const fs::path& port) {
  const std::string state = first_line(port / "state");  // "4: ACTIVE"
  if (!state.ends_with(" ACTIVE")) return fmt::format("its port's state is '{}'", state);
  for (const fs::path& verbs : entries(root / "sys/class/infiniband_verbs")) {
    if (first_line(verbs / "ibdev") != adapter.filename().string()) continue;
    const fs::path node = root / "dev/infiniband" / verbs.filename();
    if (::access(node.c_str(), R_OK | W_OK) == 0) return {};
    return fmt::format("cannot open {}: {}; a container must be given that device", node.string(),
                       std::strerror(errno));
  }
  return "it has no verbs device; load the ib_uverbs module";
}

}  // namespace

std::vector<Device> ip_devices(const NetworkOptions& options) {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) fail_errno("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, ::freeifaddrs);

  std::vector<Device> devices;
  for (const bool v4 : {true, false}) {  // UCX listens on an interface's first address, IPv4 before IPv6
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
      const std::string name = entry->ifa_name;
      const std::optional<IpAddress> address = IpAddress::of(entry->ifa_addr);
      if (!address || address->is_v4() != v4 || address->is_link_local_v6()) continue;
      const bool is_alias = name.find(':') != std::string::npos;
      if ((entry->ifa_flags & IFF_RUNNING) == 0 || is_alias) continue;
      if (std::ranges::count(devices, name, &Device::name) != 0) continue;
      const int megabits = to_integer(first_line(fs::path("/sys/class/net") / name / "speed")).value_or(0);
      devices.push_back({.name = name,
                         .medium = (entry->ifa_flags & IFF_LOOPBACK) != 0 ? Medium::loopback : Medium::tcp,
                         .megabits = std::max(megabits, 0),
                         .address = *address,
                         .mask = IpAddress::of(entry->ifa_netmask).value_or(IpAddress{})});
    }
  }
  filter_and_sort(devices, options);
  return devices;
}

std::vector<Device> rdma_devices(const NetworkOptions& options) {
  std::vector<Device> devices;
  for (const fs::path& adapter : entries(options.system_root / "sys/class/infiniband")) {
    for (const fs::path& port : entries(adapter / "ports")) {
      const double gigabits = leading_rate(first_line(port / "rate")).value_or(0);
      devices.push_back({.name = fmt::format("{}:{}", adapter.filename().string(), port.filename().string()),
                         .medium = Medium::rdma,
                         .megabits = static_cast<int>(gigabits * 1000),
                         .is_soft_roce = !first_line(adapter / "parent").empty(),
                         .fault = rdma_fault(options.system_root, adapter, port)});
    }
  }
  filter_and_sort(devices, options);
  const auto equals = std::ranges::count_if(
      devices, [&](const Device& device) { return merit(device) == merit(devices.front()); });
  if (equals > 1)
    std::rotate(devices.begin(), devices.begin() + options.local_rank % equals, devices.begin() + equals);
  return devices;
}

}  // namespace weft::network

bool weft::NetworkLinks::user_allows(const std::string& device, bool rdma) {
  return network::user_allows(
      {.name = device, .medium = rdma ? network::Medium::rdma : network::Medium::tcp});
}
