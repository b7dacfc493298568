// What a rank's network address says.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/codec.h"
#include "transport/network/routes/devices.h"

namespace weft::network {

// Of a process's endpoint. UCX's addresses are not in it: they are exchanged on first contact.
struct NetAddress {
  std::string host;
  // Equal for ranks that share a kernel and a network namespace.
  uint64_t network_stack = 0;
  std::vector<Interface> interfaces;
  uint16_t port = 0;
  uint32_t nonce = 0;  // tells it from an earlier listener on that port

  WEFT_FIELDS(NetAddress, host, network_stack, interfaces, port, nonce)

  // Without the port.
  static NetAddress of_this_host(const NetworkOptions& options);
  uint64_t id() const;
};

struct RankAddress {
  NetAddress endpoint;
  uint32_t slot = 0;

  WEFT_FIELDS(RankAddress, endpoint, slot)

  std::string encode() const;
  // Throws for anything that encode() did not write.
  static RankAddress decode(std::string_view bytes);
};

// The first message from each side on a socket.
struct Hello {
  NetAddress address;
  std::vector<UcxPort> ports;
  // Random numbers for each side's Peer. A side that has given the other up starts again with a new one.
  uint64_t my_session = 0;
  uint64_t your_session = 0;  // 0 if unknown
  int32_t my_interface = 0;
  int32_t your_interface = 0;
  bool is_first = true;   // on its route; large messages get further sockets
  std::string grievance;  // why this side has given the other up before, unless for silence

  WEFT_FIELDS(Hello, address, ports, my_session, your_session, my_interface, your_interface, is_first,
              grievance)
};

// The payload of an offer and of its answer.
struct UcxOffer {
  uint64_t path = 0;  // random; it heads each message on the path
  int32_t my_port = 0;
  int32_t your_port = 0;
  std::string worker;  // UCX's address
  std::string fault;   // of an answer that declines

  WEFT_FIELDS(UcxOffer, path, my_port, your_port, worker, fault)
};

}  // namespace weft::network
