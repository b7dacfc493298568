// Buffers for all of an endpoint's peers, in a few sizes. The one used last is handed out first, still in
// cache.
#pragma once

#include "transport/network/messages/message.h"

namespace weft::network {

class MessagePool {
 public:
  // UCX copies shorter messages through registered buffers of its own.
  static constexpr size_t kRegisterFromBytes = 2 * kKiB;

  // With room for `header.bytes`.
  MessageRef take(const Header& header);
  MessageRef take(MessageKind kind, std::string_view payload = {});
  void give(Message& message) noexcept;

  // Frees the buffers that have lain idle since the last call, down to a reserve.
  void trim();
  size_t bytes() const { return bytes_; }

 private:
  static constexpr std::array<size_t, 7> kCapacities{256,
                                                     2 * kKiB,
                                                     8 * kKiB + 32,
                                                     32 * kKiB + 32,
                                                     128 * kKiB + 32,
                                                     256 * kKiB + 32,
                                                     NetworkLinks::kMaxMessageBytes};
  static constexpr size_t kReserveBytes = 3 * kMiB;

  struct Shelf {
    std::vector<std::unique_ptr<Message>> idle;  // with room for all that exist
    size_t count = 0;
    size_t fewest = 0;  // idle ones since the last trim
  };
  static size_t shelf_for(size_t bytes);

  std::array<Shelf, kCapacities.size()> shelves_;
  size_t bytes_ = 0;
};

}  // namespace weft::network
