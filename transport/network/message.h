// A message as it travels over the network.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <list>
#include <memory>

#include "transport/network/network_links.h"

namespace weft::network {

enum class MessageKind : uint8_t {
  hello,   // once from each side, on each route that either tries
  data,    // a link's message
  credit,  // only a header, when no other message goes the same way to carry it
  control,
  goodbye,
  farewell,  // the answer to a goodbye
  probe,     // over RDMA, when the idle socket beside it has broken
  alive,     // the answer to a probe
  ping,      // to a peer that has been quiet
  pong,
};

// The bytes on the wire, before the payload.
struct Header {
  uint32_t token;
  int32_t source;
  // Data: its place in its channel, since UCX may finish a short message before a long one.
  // Goodbye: how many data and control messages went before it.
  uint32_t number;
  // By channel, the cost of all the messages that the source has released, modulo 2^32.
  std::array<uint32_t, NetworkLinks::kChannels> released;
  MessageKind kind;
  uint8_t channel;
  uint16_t nic;  // the source's
};

struct Message;
// Messages move from list to list by splicing, which allocates nothing and keeps them where UCX sees them.
using Messages = std::list<Message>;

struct FreePayload {
  void operator()(std::byte* payload) const { std::free(payload); }
};
using Payload = std::unique_ptr<std::byte[], FreePayload>;

// UCX copies shorter messages through registered buffers of its own.
inline constexpr size_t kRegisterFromBytes = 2 * kKiB;

struct Message {
  Header header{};
  size_t bytes = 0;
  size_t capacity = 0;
  Payload payload;
  std::shared_ptr<void> registration;  // with the RDMA device, made on first use
  Messages::iterator self;
  void* nic = nullptr;  // while UCX has it

  // Whether a peer's call may be waiting for it.
  bool is_awaited() const { return header.kind == MessageKind::data || header.kind == MessageKind::credit; }
};

}  // namespace weft::network
