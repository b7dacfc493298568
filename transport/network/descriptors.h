// Finds the sockets that a library has opened.
#pragma once

// UCX does not tell which sockets are its own, so they are looked up in /proc.

#include <vector>

#include "transport/network/ip_address.h"

namespace weft::network {

// In ascending order.
std::vector<int> sockets_listening_on(const IpAddress& address);

// The sockets in an epoll set, and in the sets that it contains.
std::vector<int> sockets_watched_by(int epoll);

}  // namespace weft::network
