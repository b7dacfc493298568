#include "transport/network/tcp/listener.h"

#include <netinet/in.h>

#include <algorithm>
#include <climits>

namespace weft::network {

FileDescriptor listen_on(const std::vector<Interface>& interfaces) {
  IpAddress address = interfaces.front().address;
  if (!std::ranges::all_of(interfaces, &Interface::is_loopback)) {
    const bool has_v6 = std::ranges::any_of(interfaces, [](const auto& one) { return !one.address.is_v4(); });
    address = has_v6 ? IpAddress{} : IpAddress::any_v4();
  }
  SocketAddress local = address.with_port(0);
  FileDescriptor listener(::socket(local.get()->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                          "open a socket");
  const int off = 0;
  if (!address.is_v4()) ::setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  if (::bind(listener.get(), local.get(), local.length) != 0 || ::listen(listener.get(), INT_MAX) != 0)
    fail_errno("listen for the other hosts");
  return listener;
}

bool came_through(int socket, const std::vector<Interface>& interfaces) {
  const std::optional<IpAddress> local = IpAddress::bound_to(socket);
  return local && std::ranges::count(interfaces, *local, &Interface::address) != 0;
}

uint16_t port_of(int listener) {
  SocketAddress bound;
  if (::getsockname(listener, bound.get(), &bound.length) != 0) fail_errno("find a listener's port");
  return bound.port();
}

}  // namespace weft::network
