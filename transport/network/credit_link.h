// One channel to one rank. A sender may be a fixed number of messages ahead of what it knows to be released,
// so the receiver takes each message off the wire at once, and a full link never holds up another.
#pragma once

#include "transport/network/messages/message.h"

namespace weft::network {

struct LocalEndpoint;
class RemoteRank;

class CreditLink final : public NetworkLink {
 public:
  CreditLink(LocalEndpoint& local, RemoteRank& rank, uint8_t channel)
      : local_(local), rank_(rank), channel_(channel) {}

  std::byte* reserve(size_t bytes) override;
  void send() override;
  void send_from(UserBuffers& buffers, std::span<const std::byte> body) override;
  void expect(UserBuffers& buffers, size_t ahead, std::span<std::byte> place) override;
  std::span<const std::byte> peek() override;
  const std::byte* body() override;
  void release() override;

  // For the rest, the caller holds the endpoint's lock.

  // Points the body of a message that is about to arrive to where it is expected, if that is free.
  void place(Message& message, const Peer& from);
  void accept(MessageRef message);
  void hear_released(uint32_t total) { heard_released_ = total; }
  // For the header of a message that is about to go.
  uint32_t tell_released() { return told_released_ = released_; }
  bool owes_credit() const { return released_ - told_released_ >= kCreditBatch; }

 private:
  // A message costs its size, within these bounds. The lower bounds the number of short ones, and the upper
  // lets the window grow with the pieces of a faster link.
  static constexpr uint32_t kLeastCost = 16 * kKiB;
  static constexpr uint32_t kMostCost = 128 * kKiB;
  // Less than this is told only in passing. The window is that much larger, so kDepth messages always fit.
  static constexpr uint32_t kCreditBatch = 2 * kMostCost;
  static constexpr uint32_t kWindow = kDepth * kMostCost + kCreditBatch;

  struct Landing {
    uint32_t number;
    std::span<std::byte> place;
    std::shared_ptr<Loan> loan;
    MessageRef claimant;  // a repeat of it, on another path, may overtake it
  };

  static uint32_t cost(size_t bytes) {
    return std::clamp(static_cast<uint32_t>(bytes), kLeastCost, kMostCost);
  }
  void send_reserved();

  LocalEndpoint& local_;
  RemoteRank& rank_;
  uint8_t channel_;
  MessageRef reserved_;
  std::vector<MessageRef> inbox_;
  std::vector<Landing> landings_;
  uint32_t next_to_send_ = 0;
  uint32_t next_to_read_ = 0;
  // Sums of costs, modulo 2^32.
  uint32_t sent_ = 0;
  uint32_t heard_released_ = 0;
  uint32_t released_ = 0;
  uint32_t told_released_ = 0;
};

}  // namespace weft::network
