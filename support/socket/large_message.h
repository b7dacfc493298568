// Messages of any length on a local socket: long ones travel as a memory file.
#pragma once

#include <string>

#include "support/socket/local_socket.h"

namespace weft {

// It can be sent to any number of sockets.
Message wrap_large(std::string bytes);

// The bytes that were wrapped. A file that the sender added to a short message stays in `message`.
std::string unwrap_large(Message& message);

}  // namespace weft
