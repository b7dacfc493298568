// What a rank's network address says.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/codec.h"
#include "transport/network/devices.h"

namespace weft::network {

struct NetAddress {
  struct Nic {
    Medium medium;
    int32_t megabits;
    IpAddress address;
    std::string worker;  // UCX's address

    WEFT_FIELDS(Nic, medium, megabits, address, worker)
  };

  // Random. Every message carries its receiver's, so that one which reaches the wrong listener is dropped.
  uint32_t token = 0;
  // Equal for ranks that share a kernel and a network namespace.
  uint64_t network_stack = 0;
  std::vector<Nic> nics;

  WEFT_FIELDS(NetAddress, token, network_stack, nics)

  static NetAddress without_nics();
  std::string encode() const;
  // Throws for anything that encode() did not write.
  static NetAddress decode(std::string_view bytes);
};

}  // namespace weft::network
