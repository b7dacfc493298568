#include "transport/network/routes/ip_address.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "support/file_descriptor.h"

namespace weft::network {
namespace {

constexpr std::array<uint8_t, 12> kV4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

}  // namespace

std::optional<IpAddress> IpAddress::of(const sockaddr* address) {
  IpAddress ip;
  if (address != nullptr && address->sa_family == AF_INET) {
    std::ranges::copy(kV4Prefix, ip.bytes.begin());
    std::memcpy(&ip.bytes[kV4Prefix.size()], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr,
                sizeof(in_addr));
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr,
                sizeof(in6_addr));
  } else {
    return std::nullopt;
  }
  return ip;
}

std::optional<IpAddress> IpAddress::bound_to(int socket) {
  SocketAddress address;
  return ::getsockname(socket, address.get(), &address.length) == 0 ? of(address.get()) : std::nullopt;
}

// Both families keep it in the same place.
uint16_t SocketAddress::port() const {
  return ntohs(reinterpret_cast<const sockaddr_in*>(&storage)->sin_port);
}

SocketAddress IpAddress::with_port(uint16_t port) const {
  const auto wrapped = [](const auto& address) {
    SocketAddress generic{.length = sizeof address};
    std::memcpy(&generic.storage, &address, sizeof address);
    return generic;
  };
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  std::memcpy(&v4.sin_addr, &bytes[kV4Prefix.size()], sizeof(in_addr));
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&v6.sin6_addr, bytes.data(), sizeof(in6_addr));
  return is_v4() ? wrapped(v4) : wrapped(v6);
}

std::string IpAddress::text() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? kV4Prefix.size() : 0], text.data(), text.size());
  return text.data();
}

bool IpAddress::is_v4() const { return std::equal(kV4Prefix.begin(), kV4Prefix.end(), bytes.begin()); }

bool IpAddress::in_subnet(const IpAddress& member, const IpAddress& mask) const {
  if (is_v4() != member.is_v4()) return false;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (((bytes[i] ^ member.bytes[i]) & mask.bytes[i]) != 0) return false;
  }
  return true;
}

std::optional<IpAddress> IpAddress::source_towards() const {
  SocketAddress target = with_port(0);
  const int socket = ::socket(target.get()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (socket < 0 && errno == EAFNOSUPPORT) return std::nullopt;
  const FileDescriptor owner(socket, "look up a route");
  return ::connect(socket, target.get(), target.length) == 0 ? bound_to(socket) : std::nullopt;
}

}  // namespace weft::network
