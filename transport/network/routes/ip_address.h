// IPv6, or IPv4 in its mapped form.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace weft::network {

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  uint16_t port() const;
};

struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  static IpAddress any_v4() { return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}}; }
  // Empty for other families.
  static std::optional<IpAddress> of(const sockaddr* address);
  static std::optional<IpAddress> bound_to(int socket);

  SocketAddress with_port(uint16_t port) const;
  std::string text() const;
  bool is_v4() const;
  bool is_link_local_v6() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
  bool in_subnet(const IpAddress& member, const IpAddress& mask) const;
  // The address that this host would send from. Asks the routing table, and sends nothing.
  std::optional<IpAddress> source_towards() const;

  auto operator<=>(const IpAddress&) const = default;
};

}  // namespace weft::network
