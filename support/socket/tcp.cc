#include "support/socket/tcp.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <memory>
#include <vector>

#include "support/error.h"
#include "support/socket/abstract_address.h"

namespace weft {
namespace {

constexpr size_t kMostAdvertised = 12;

struct Endpoint {
  sockaddr_storage address;
  socklen_t length;
  HostAndPort numeric;
};

std::string numeric_host(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t length = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  ::getnameinfo(address, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

// IPv4 first, and none that means nothing beyond its own link.
std::vector<std::string> own_hosts() {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) fail_errno("list this host's addresses");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, ::freeifaddrs);
  std::vector<std::string> hosts;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
      if (!entry->ifa_addr || entry->ifa_addr->sa_family != family || !(entry->ifa_flags & IFF_UP)) continue;
      std::string host = numeric_host(entry->ifa_addr);
      if (!is_loopback(host) && !host.starts_with("fe80:")) hosts.push_back(std::move(host));
    }
  }
  return hosts;
}

std::vector<Endpoint> resolve(std::string_view addresses) {
  std::vector<Endpoint> endpoints;
  while (!addresses.empty()) {
    const std::string_view address = addresses.substr(0, addresses.find(','));
    addresses.remove_prefix(std::min(addresses.size(), address.size() + 1));
    const auto [host, port] = parse_address(address);
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* list = nullptr;
    // A pod's name appears only once the pod has started, so this is no error.
    if (::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list) != 0) continue;
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, ::freeaddrinfo);
    for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
      endpoints.push_back({.length = entry->ai_addrlen, .numeric = {numeric_host(entry->ai_addr), port}});
      std::memcpy(&endpoints.back().address, entry->ai_addr, entry->ai_addrlen);
    }
  }
  for (Endpoint& endpoint : endpoints) {
    const std::optional<std::string> name =
        stand_in_for(format_address(endpoint.numeric.host, endpoint.numeric.port));
    if (!name) continue;
    const AbstractAddress local(*name);
    endpoint.length = local.length;
    std::memcpy(&endpoint.address, local.get(), local.length);
  }
  if (endpoints.size() > 1) {
    const std::vector<std::string> own = own_hosts();
    const auto is_own = [&](const Endpoint& endpoint) {
      return std::ranges::count(own, endpoint.numeric.host) > 0;
    };
    if (!std::ranges::all_of(endpoints, is_own)) std::erase_if(endpoints, is_own);
  }
  return endpoints;
}

}  // namespace

HostAndPort parse_address(std::string_view address) {
  const size_t colon = address.rfind(':');
  std::string_view host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const std::string_view digits = colon == std::string_view::npos ? "" : address.substr(colon + 1);
  int port = 0;
  const char* const end = std::from_chars(digits.data(), digits.data() + digits.size(), port).ptr;
  if (host.empty() || host.find_first_of("/ ") != std::string_view::npos || port < 1 || port > 65535 ||
      end != digits.data() + digits.size()) {
    fail(ErrorCode::invalid_argument, "a host and a port, such as node0:29400");
  }
  return {std::string(host), port};
}

std::string format_address(std::string_view host, int port) {
  return host.find(':') == std::string_view::npos ? fmt::format("{}:{}", host, port)
                                                  : fmt::format("[{}]:{}", host, port);
}

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

bool is_own_address(std::string_view address) {
  const std::string host = parse_address(address).host;
  return is_loopback(host) || std::ranges::count(own_hosts(), host) > 0;
}

bool is_loopback_down() {
  const FileDescriptor socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{.ifr_ifrn = {"lo"}};
  return socket && ::ioctl(socket.get(), SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_UP) == 0;
}

std::optional<std::string> stand_in_for(std::string_view address) {
  if (!is_loopback_down() || !is_own_address(address)) return std::nullopt;
  return fmt::format("weft-port-{}", parse_address(address).port);
}

std::string listen_address(int port, bool loopback_only) {
  return format_address(loopback_only ? "127.0.0.1" : "::", port);
}

std::string advertised_addresses(int port, bool loopback_only) {
  std::vector<std::string> hosts = loopback_only ? std::vector<std::string>() : own_hosts();
  if (hosts.empty()) return listen_address(port, true);
  hosts.resize(std::min(hosts.size(), kMostAdvertised));
  std::string addresses;
  for (const std::string& host : hosts)
    addresses += (addresses.empty() ? "" : ",") + format_address(host, port);
  return addresses;
}

ReservedPort::ReservedPort(bool loopback_only)
    : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket") {
  sockaddr_in address{.sin_family = AF_INET,
                      .sin_addr = {htonl(loopback_only ? INADDR_LOOPBACK : INADDR_ANY)}};
  socklen_t length = sizeof address;
  const int on = 1;
  // Shared only once it is bound, or the kernel might choose a port that another job shares.
  if (::bind(socket_.get(), reinterpret_cast<sockaddr*>(&address), length) != 0 ||
      ::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEPORT, &on, sizeof on) != 0 ||
      ::getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &length) != 0) {
    fail_errno("reserve a port");
  }
  number_ = ntohs(address.sin_port);
}

Dialler::Dialler(std::string_view addresses, const std::set<std::string>& known) {
  for (const Endpoint& endpoint : resolve(addresses)) {
    const std::string numeric = format_address(endpoint.numeric.host, endpoint.numeric.port);
    if (known.contains(numeric)) continue;
    const int socket = ::socket(endpoint.address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (socket < 0 && errno == EAFNOSUPPORT) continue;
    Call call{{{socket, "open a socket"}, numeric}};
    const auto* address = reinterpret_cast<const sockaddr*>(&endpoint.address);
    if (::connect(call.connection.socket.get(), address, endpoint.length) != 0 && errno != EINPROGRESS)
      call.error = errno;
    if (call.error == 0 || call.error == ECONNREFUSED) calls_.push_back(std::move(call));
  }
}

std::vector<Dialler::Answer> Dialler::take(Seconds limit) {
  std::vector<pollfd> watched;
  watched.reserve(calls_.size());
  for (const Call& call : calls_) watched.push_back({.fd = call.connection.socket.get(), .events = POLLOUT});
  std::vector<Answer> answers;
  if (calls_.empty() || ::poll(watched.data(), watched.size(), static_cast<int>(limit.count() * 1000)) <= 0)
    return answers;
  for (size_t index = 0; index < watched.size(); ++index) {
    if (watched[index].revents == 0) continue;
    auto [connection, error] = std::exchange(calls_[index], {});
    socklen_t length = sizeof error;
    if (error == 0) ::getsockopt(connection.socket.get(), SOL_SOCKET, SO_ERROR, &error, &length);
    if (error != 0) connection.socket = {};
    if (error == 0 || error == ECONNREFUSED) answers.push_back(std::move(connection));
  }
  std::erase_if(calls_, [](const Call& call) { return !call.connection.socket; });
  return answers;
}

std::optional<Connection> connect_to_any(std::string_view addresses, Seconds limit) {
  Dialler dialler(addresses);
  for (const Deadline deadline(limit); !dialler.is_over() && !deadline.expired();) {
    for (Dialler::Answer& answer : dialler.take(Seconds(0.02))) {
      if (answer.socket) return std::move(answer);
    }
  }
  return std::nullopt;
}

}  // namespace weft
