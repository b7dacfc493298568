// A message as it travels over the network, and the memory that holds it.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "transport/network/network_links.h"

namespace weft::network {

class MessagePool;
class Path;
class Peer;
struct Message;

enum class MessageKind : uint8_t {
  // Between processes. These are not numbered, and may be lost.
  hello,       // the first from each side on a socket
  ack,         // only a header, when no other message goes the same way to confirm what has come
  ping,        // asks for an ack on the same path
  offer,       // of a path through UCX
  answer,      // to an offer
  probe,       // the first on such a path
  withdrawal,  // of such a path: what has come on it, and is not yet delivered, must not be believed
  // Between ranks. These arrive once, and in order.
  open,  // the first from a rank that seeks contact
  data,  // a link's message
  credit,
  control,
  goodbye,
  abort,  // the rank has gone without a goodbye, or has given the receiver up; the payload says which
};

// The bytes on the wire, before the payload.
struct Header {
  uint32_t header_checksum;  // of all that follows it here
  uint32_t payload_checksum;
  uint32_t bytes;      // of the payload
  uint32_t sequence;   // among the numbered messages between two processes, from 1
  uint32_t confirmed;  // the source holds all of the receiver's messages up to this one
  uint32_t to_slot;    // a rank's place in its endpoint
  uint32_t from_slot;
  int32_t source;
  uint32_t number;  // of data: its place in its channel
  // By channel, the cost of all the messages that the source has released, modulo 2^32.
  std::array<uint32_t, NetworkLinks::kChannels> released;
  MessageKind kind;
  uint8_t channel;
  uint8_t has_checksums;
  uint8_t wants_ack;  // at once

  bool is_numbered() const { return kind >= MessageKind::open; }
  size_t label_bytes() const { return std::min<size_t>(bytes, NetworkLink::kLabelBytes); }
  size_t body_bytes() const { return bytes - label_bytes(); }
  bool is_large() const { return body_bytes() >= NetworkLink::kLargeBytes; }
};
static_assert(std::has_unique_object_representations_v<Header>);

// For counters that wrap.
inline bool is_after(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) > 0; }

// Memory's registrations with RDMA devices, by UCX context. Each is made on first use.
using Registrations = std::vector<std::pair<const void*, std::shared_ptr<void>>>;

// What links know of a call's UserBuffers.
struct Loan {
  struct Buffer {
    std::span<std::byte> bytes;
    Registrations registrations;
  };
  std::array<Buffer, 2> buffers;
  std::vector<Message*> messages;  // whose bodies lie in them
  bool is_over = false;
};

struct Message {
  struct Free {
    void operator()(std::byte* bytes) const { std::free(bytes); }
  };

  Header header{};
  size_t capacity = 0;
  std::unique_ptr<std::byte[], Free> payload;
  Registrations registrations;
  std::byte* body = nullptr;  // behind the label, or in the loan
  Loan* loan = nullptr;
  bool has_payload_checksum = false;
  bool is_confirmed = false;
  // The peer has been told where the body lies. Some transports let it read there even after the path's end.
  bool was_offered = false;

  // Of one that is sent: where it goes. The path is null while it waits for one.
  Peer* peer = nullptr;
  int rank = 0;
  Path* path = nullptr;
  // Set while UCX reads or writes the body, which then cannot move.
  Path* pinned_by = nullptr;

  MessagePool* pool = nullptr;
  int references = 0;

  std::string_view text() const { return {reinterpret_cast<const char*>(payload.get()), header.bytes}; }
  bool overlaps(std::span<const std::byte> range) const {
    return body < range.data() + range.size() && range.data() < body + header.body_bytes();
  }

  void borrow(Loan& from, std::byte* place);
  // For a body that nothing will read again.
  void forget_loan();
  // Copies the body out of the loan. If UCX is at work on it, that path is closed first.
  void repay();
};

// Shared ownership, without allocating. The last one hands the message back to its pool.
class MessageRef {
 public:
  MessageRef() = default;
  explicit MessageRef(Message& message) : message_(&message) { ++message.references; }
  MessageRef(const MessageRef& other) : message_(other.message_) {
    if (message_ != nullptr) ++message_->references;
  }
  MessageRef(MessageRef&& other) noexcept : message_(std::exchange(other.message_, nullptr)) {}
  MessageRef& operator=(MessageRef other) noexcept {
    std::swap(message_, other.message_);
    return *this;
  }
  ~MessageRef() {
    if (message_ != nullptr && --message_->references == 0) recycle(*message_);
  }

  Message* get() const { return message_; }
  Message* operator->() const { return message_; }
  Message& operator*() const { return *message_; }
  explicit operator bool() const { return message_ != nullptr; }

 private:
  static void recycle(Message& message) noexcept;

  Message* message_ = nullptr;
};

}  // namespace weft::network
