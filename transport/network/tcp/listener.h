// A listener on a free port.
#pragma once

#include "support/file_descriptor.h"
#include "transport/network/routes/devices.h"

namespace weft::network {

// On every address, unless the interfaces are all loopback: such a job cannot be reached from outside.
FileDescriptor listen_on(const std::vector<Interface>& interfaces);
// Whether an accepted socket was made to one of these addresses.
bool came_through(int socket, const std::vector<Interface>& interfaces);
uint16_t port_of(int listener);

}  // namespace weft::network
