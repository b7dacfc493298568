// One channel to one peer. A sender may be a fixed window of bytes ahead of what it knows to be released, so
// the receiver takes each message off the wire at once, and a full link never holds up another.
#pragma once

#include <algorithm>

#include "transport/network/ucx/message_pool.h"

namespace weft::network {

class Peer;

class CreditLink final : public Link {
 public:
  CreditLink(Peer& peer, MessagePool& pool, uint8_t channel) : peer_(peer), pool_(pool), channel_(channel) {}

  std::byte* reserve(size_t bytes) override;
  void send() override;
  std::span<const std::byte> peek() override;
  void release() override;

  // Takes the first of `messages`.
  void accept(Messages& messages);
  void hear_released(uint32_t total);
  // For the header of a message that is about to go.
  uint32_t tell_released() { return told_released_ = released_; }
  bool owes_credit() const { return released_ - told_released_ >= kCreditBatch; }

 private:
  // A message costs its size, and at least this, which bounds the number of short ones too.
  static constexpr uint32_t kLeastCost = 16 * kKiB;
  // Less than this is told only in passing. The window is that much larger, so kDepth messages always fit.
  static constexpr uint32_t kCreditBatch = 2 * NetworkLinks::kMaxMessageBytes;
  static constexpr uint32_t kWindow = kDepth * NetworkLinks::kMaxMessageBytes + kCreditBatch;

  static uint32_t cost(size_t bytes) { return std::max(static_cast<uint32_t>(bytes), kLeastCost); }

  Peer& peer_;
  MessagePool& pool_;
  uint8_t channel_;
  Messages reserved_;
  Messages inbox_;  // by number
  uint32_t next_to_send_ = 0;
  uint32_t next_to_read_ = 0;
  // Sums of costs, modulo 2^32.
  uint32_t sent_ = 0;
  uint32_t heard_released_ = 0;
  uint32_t released_ = 0;
  uint32_t told_released_ = 0;
};

}  // namespace weft::network
